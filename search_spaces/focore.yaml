# FoCore and FoCore_A in their paper's setting, zero-shot, against classifier-free guidance and none.
name: focore
model: GSAI-ML/LLaDA-8B-Instruct
task: {name: gsm8k, protocol: opencompass, shots: 0}
items: {search: 300, holdout: 1000}
baseline: {rule: {name: quota, per_step: 1}, length: 256, block: 32}
space:
  rule:
    quota: {per_step: [1, 2], order: confidence}
    focore_a: {tau: {low: 1e-3, high: 0.1, log: true}, extra: {low: 1, high: 14}}
  guidance:
    none: {}
    cfg: {}
    focore: {omega: {low: 0.1, high: 0.5}, k: {low: 1, high: 16}, k_js: 256, decay: 0.9}
# Guidance buys a point or two at twice the passes, so no lead in quality is too small to count.
racing: {quality: 0}
budget: {trials: 100, hours: 8}

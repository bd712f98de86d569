# FoCore's main table, at length 256: plain decoding, classifier-free guidance, FoCore and FoCore_A.
# It runs generated code, so add --set task.allow_code_execution=true. It has not run on the real weights.
name: paper-focore
model:
  - GSAI-ML/LLaDA-8B-Instruct
  - Dream-org/Dream-v0-Instruct-7B
task:
  - {name: gsm8k, protocol: opencompass, shots: 0, as: GSM8K}
  - {name: math500, protocol: opencompass, shots: 0, as: MATH500, with: {items: {holdout: 500}}}
  - {name: humaneval, as: HumanEval, with: {items: {search: 34, holdout: 130}}}
  - {name: mbpp, as: MBPP, with: {items: {holdout: 450}}}
items: {search: 100, holdout: 1000}
baseline: {rule: {name: quota, per_step: 1}, length: 256, block: 32}
aim: methods
recommend: best
space:
  rule:
    quota: {per_step: 1, order: confidence}
    focore_a: {steps: null, tau: 0.01, extra: {low: 5, high: 10}}
  guidance:
    cfg: {omega: {low: 0.1, high: 2}}
    focore: {omega: 0.3, k: 8, k_js: 256, decay: 0.9}
study:
  paper:
    source: FoCore, arXiv:2605.01373v1
    note: >-
      The paper scores whole test sets with lm-evaluation-harness's prompts, and its seconds are from its own
      hardware. Our prompts are in our words, and we tune the strength of CFG and FoCore_A's extra tokens.
    figures:
      - {model: &llada LLaDA-8B-Instruct, task: GSM8K, method: baseline, quality: 0.7103}
      - {model: *llada, task: GSM8K, method: quota+cfg, quality: 0.7172, latency_s: 16.61}
      - {model: *llada, task: GSM8K, method: focore_a+focore, quality: 0.7399, latency_s: 12.65}
      - {model: *llada, task: MATH500, method: baseline, quality: 0.4260}
      - {model: *llada, task: MATH500, method: quota+cfg, quality: 0.3340, latency_s: 18.28}
      - {model: *llada, task: MATH500, method: quota+focore, quality: 0.4380}
      - {model: *llada, task: MATH500, method: focore_a+focore, quality: 0.4220, latency_s: 11.56}
      - {model: *llada, task: HumanEval, method: baseline, quality: 0.3780}
      - {model: *llada, task: HumanEval, method: quota+cfg, quality: 0.3902, latency_s: 20.76}
      - {model: *llada, task: HumanEval, method: quota+focore, quality: 0.4268}
      - {model: *llada, task: HumanEval, method: focore_a+focore, quality: 0.4024, latency_s: 8.64}
      - {model: *llada, task: MBPP, method: baseline, quality: 0.3660}
      - {model: *llada, task: MBPP, method: quota+cfg, quality: 0.3940, latency_s: 15.49}
      - {model: *llada, task: MBPP, method: quota+focore, quality: 0.4040}
      - {model: *llada, task: MBPP, method: focore_a+focore, quality: 0.3620, latency_s: 7.45}

# ASRD with its paper's ablations, against the other rules that revoke.
name: asrd
model: GSAI-ML/LLaDA-8B-Instruct
task: {name: gsm8k, shots: 5}
items: {search: 300, holdout: 1000}
baseline: {rule: {name: quota, per_step: 1}, length: 256, block: 32}
space:
  block: [32, 128]
  rule:
    asrd:
      k: [1, 2, 3, 4]
      beta: {low: 0, high: 2}
      guide: [true, false]
      verify: [true, false]
      probe: [orthogonal, parallel, random]
    wino: {}
    saber: {}
    threshold: {}
budget: {trials: 100, hours: 8}

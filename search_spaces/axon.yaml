# AXON over each of its base rules, and those rules by themselves.
name: axon
model: GSAI-ML/LLaDA-8B-Instruct
task: {name: gsm8k, shots: 5}
items: {search: 300, holdout: 1000}
baseline: {rule: {name: quota, per_step: 1}, length: 256, block: 32}
space:
  rule:
    axon:
      base: [threshold, localleap, dawn]
      gate: [coverage, pace, blend]
      alpha: {low: 0, high: 1}
      selector: [fixed, cover]
      anchors: [1, 2, 4]
      interventions: [1, 2, 4]
      mode: replace
    threshold: {}
    localleap: {}
    dawn: {}
budget: {trials: 100, hours: 8}

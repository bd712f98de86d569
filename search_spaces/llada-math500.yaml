# LLaDA-8B-Instruct on MATH-500.
# The search runs on MATH's training split, and MATH-500 is held out.
name: llada-math500
model: GSAI-ML/LLaDA-8B-Instruct
task: {name: math500, shots: 4}
items: {search: 300, holdout: 500}
baseline: {rule: {name: quota, per_step: 1}, length: 512, block: 32}
space:
  block: [16, 32, 64]
  cache: [none, prefix, dual]
  rule: [threshold, factor, quota, eb, localleap, klass, dawn, axon, asrd, wino]
budget: {trials: 120, hours: 8}

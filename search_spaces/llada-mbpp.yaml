# LLaDA-8B-Instruct on MBPP.
# The search runs on the training split, and test problems are held out.
# It runs generated code, so it starts only with --set task.allow_code_execution=true.
name: llada-mbpp
model: GSAI-ML/LLaDA-8B-Instruct
task: {name: mbpp, shots: 3}
items: {search: 300, holdout: 450}
baseline: {rule: {name: quota, per_step: 1}, length: 256, block: 32}
space:
  block: [16, 32, 64]
  cache: [none, prefix, dual]
  rule: [threshold, factor, quota, eb, localleap, klass, dawn, axon, asrd, wino]
budget: {trials: 120, hours: 8}

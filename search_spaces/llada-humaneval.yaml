# LLaDA-8B-Instruct on HumanEval.
# It has no training split and 164 problems, so the margin that it can certify is wide.
# It runs generated code, so it starts only with --set task.allow_code_execution=true.
name: llada-humaneval
model: GSAI-ML/LLaDA-8B-Instruct
task: {name: humaneval}
items: {search: 54, holdout: 110}
baseline: {rule: {name: quota, per_step: 1}, length: 512, block: 32}
space:
  block: [16, 32, 64]
  cache: [none, prefix, dual]
  rule: [threshold, factor, quota, eb, localleap, klass, dawn, axon, asrd, wino]
budget: {trials: 120, hours: 8}

# Dream-v0-Instruct-7B on HumanEval.
# It has no training split and 164 problems, so the margin that it can certify is wide.
# It runs generated code, so it starts only with --set task.allow_code_execution=true.
name: dream-humaneval
model: Dream-org/Dream-v0-Instruct-7B
task: {name: humaneval}
items: {search: 54, holdout: 110}
baseline: {rule: {name: dream, order: entropy}, length: 512}
space:
  block: [16, 32, 64]
  cache: [none, prefix, dual]
  rule: [threshold, factor, quota, eb, localleap, klass, dawn, axon, asrd, dream]
budget: {trials: 120, hours: 8}

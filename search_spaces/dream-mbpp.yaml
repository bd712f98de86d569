# Dream-v0-Instruct-7B on MBPP.
# The search runs on the training split, and test problems are held out.
# It runs generated code, so it starts only with --set task.allow_code_execution=true.
name: dream-mbpp
model: Dream-org/Dream-v0-Instruct-7B
task: {name: mbpp, shots: 3}
items: {search: 300, holdout: 450}
baseline: {rule: {name: dream, order: entropy}, length: 256}
space:
  block: [16, 32, 64]
  cache: [none, prefix, dual]
  rule: [threshold, factor, quota, eb, localleap, klass, dawn, axon, asrd, dream]
budget: {trials: 120, hours: 8}

# Dream-v0-Instruct-7B on MATH-500.
# The search runs on MATH's training split, and MATH-500 is held out.
name: dream-math500
model: Dream-org/Dream-v0-Instruct-7B
task: {name: math500, shots: 4}
items: {search: 300, holdout: 500}
baseline: {rule: {name: dream, order: entropy}, length: 512}
space:
  block: [16, 32, 64]
  cache: [none, prefix, dual]
  rule: [threshold, factor, quota, eb, localleap, klass, dawn, axon, asrd, dream]
budget: {trials: 120, hours: 8}

# Dream-v0-Instruct-7B on GSM8K.
# The search runs on the training split, and the test split is held out.
name: dream-gsm8k
model: Dream-org/Dream-v0-Instruct-7B
task: {name: gsm8k, shots: 5}
items: {search: 300, holdout: 1000}
baseline: {rule: {name: dream, order: entropy}, length: 256}
space:
  block: [16, 32, 64]
  cache: [none, prefix, dual]
  rule: [threshold, factor, quota, eb, localleap, klass, dawn, axon, asrd, dream]
budget: {trials: 120, hours: 8}

# LLaDA-8B-Instruct on GSM8K.
# The search runs on the training split, and the test split is held out.
name: llada-gsm8k
model: GSAI-ML/LLaDA-8B-Instruct
task: {name: gsm8k, shots: 5}
items: {search: 300, holdout: 1000}
baseline: {rule: {name: quota, per_step: 1}, length: 256, block: 32}
space:
  block: [16, 32, 64]
  cache: [none, prefix, dual]
  rule: [threshold, factor, quota, eb, localleap, klass, dawn, axon, asrd, wino]
budget: {trials: 120, hours: 8}

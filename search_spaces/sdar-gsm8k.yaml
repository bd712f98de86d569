# SDAR-8B-Chat on GSM8K, against its authors' settings.
# The search runs on the training split, and the test split is held out.
name: sdar-gsm8k
model: JetLM/SDAR-8B-Chat
task: {name: gsm8k, shots: 5}
items: {search: 300, holdout: 1000}
baseline: {rule: {name: threshold, tau: 0.85}, length: 512, block: 4}
space:
  block: [4, 8, 16]
  rule: [threshold, factor, quota, eb, localleap, klass, dawn, axon, asrd, wino, edit]
budget: {trials: 120, hours: 8}

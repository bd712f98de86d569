# Nemotron-Labs-Diffusion-8B on GSM8K, against its authors' settings.
# The search runs on the training split, and the test split is held out.
name: nemotron-gsm8k
model: nvidia/Nemotron-Labs-Diffusion-8B
task: {name: gsm8k, shots: 5}
items: {search: 300, holdout: 1000}
baseline: {rule: {name: threshold, tau: 0.9}, length: 512, block: 32}
space:
  block: [8, 16, 32]
  rule: [threshold, self_speculate, factor, eb, localleap, klass, dawn, axon, asrd, wino, edit]
budget: {trials: 120, hours: 8}

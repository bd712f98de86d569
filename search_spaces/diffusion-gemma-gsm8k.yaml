# DiffusionGemma on GSM8K, against its authors' settings.
# The search runs on the training split, and the test split is held out.
name: diffusion-gemma-gsm8k
model: google/diffusiongemma-26B-A4B-it
task: {name: gsm8k, shots: 5}
items: {search: 300, holdout: 1000}
baseline: {rule: renoise, length: 512, block: 256, temperature: 1}
space:
  block: [64, 128, 256]
  rule: renoise
budget: {trials: 60, hours: 8}

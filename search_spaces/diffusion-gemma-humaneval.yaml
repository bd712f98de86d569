# DiffusionGemma on HumanEval, against its authors' settings.
# It has no training split and 164 problems, so the margin that it can certify is wide.
# It runs generated code, so it starts only with --set task.allow_code_execution=true.
name: diffusion-gemma-humaneval
model: google/diffusiongemma-26B-A4B-it
task: {name: humaneval}
items: {search: 54, holdout: 110}
baseline: {rule: renoise, length: 512, block: 256, temperature: 1}
space:
  block: [64, 128, 256]
  rule: renoise
budget: {trials: 60, hours: 8}

# Nemotron-Labs-Diffusion-8B on HumanEval, against its authors' settings.
# It has no training split and 164 problems, so the margin that it can certify is wide.
# It runs generated code, so it starts only with --set task.allow_code_execution=true.
name: nemotron-humaneval
model: nvidia/Nemotron-Labs-Diffusion-8B
task: {name: humaneval}
items: {search: 54, holdout: 110}
baseline: {rule: {name: threshold, tau: 0.9}, length: 512, block: 32}
space:
  block: [8, 16, 32]
  rule: [threshold, self_speculate, factor, eb, localleap, klass, dawn, axon, asrd, wino, edit]
budget: {trials: 120, hours: 8}

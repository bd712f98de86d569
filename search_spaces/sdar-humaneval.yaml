# SDAR-8B-Chat on HumanEval, against its authors' settings.
# It has no training split and 164 problems, so the margin that it can certify is wide.
# It runs generated code, so it starts only with --set task.allow_code_execution=true.
name: sdar-humaneval
model: JetLM/SDAR-8B-Chat
task: {name: humaneval}
items: {search: 54, holdout: 110}
baseline: {rule: {name: threshold, tau: 0.85}, length: 512, block: 4}
space:
  block: [4, 8, 16]
  rule: [threshold, factor, quota, eb, localleap, klass, dawn, axon, asrd, wino, edit]
budget: {trials: 120, hours: 8}

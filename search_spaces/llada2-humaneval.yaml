# LLaDA2.1-mini on HumanEval, against its authors' settings.
# It has no training split and 164 problems, so the margin that it can certify is wide.
# It runs generated code, so it starts only with --set task.allow_code_execution=true.
name: llada2-humaneval
model: inclusionAI/LLaDA2.1-mini
task: {name: humaneval}
items: {search: 54, holdout: 110}
baseline: {rule: edit, length: 512, block: 32}
space:
  block: [16, 32, 64]
  rule: [edit, threshold, factor, eb, localleap, klass, dawn, axon, asrd, wino]
budget: {trials: 120, hours: 8}

# LLaDA2.1-mini on GSM8K, against its authors' settings.
# The search runs on the training split, and the test split is held out.
name: llada2-gsm8k
model: inclusionAI/LLaDA2.1-mini
task: {name: gsm8k, shots: 5}
items: {search: 300, holdout: 1000}
baseline: {rule: edit, length: 512, block: 32}
space:
  block: [16, 32, 64]
  rule: [edit, threshold, factor, eb, localleap, klass, dawn, axon, asrd, wino]
budget: {trials: 120, hours: 8}

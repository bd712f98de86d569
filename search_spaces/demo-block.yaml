# The methods on the block model that ships with maskfront, against SDAR's own settings. It downloads nothing.
name: demo-block
model: tiny-block
task: {name: chains, shots: 1}
items: {search: 96, holdout: 600, timing: 24}
margin: 0.04
space:
  block: [4, 8, 16, 32]
  rule: [threshold, factor, quota, eb, edit, axon, asrd]
workers: {max: 2, gpus: 0}

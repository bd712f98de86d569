# `paper-axon` on the puzzle model that ships with maskfront. It needs only a CPU, and downloads nothing.
name: paper-axon-small
model: [tiny]
task:
  - {name: puzzles, kinds: [shuffle], as: shuffle}
  - {name: puzzles, kinds: [sudoku], as: sudoku}
seed: [0, 1]
items: {search: 32, holdout: 120, timing: 16}
margin: 0.1
baseline: {rule: {name: quota, per_step: 1}, length: 16}
aim: methods
space:
  rule:
    threshold: {}
    localleap: {}
    dawn: {}
    axon: {base: [threshold, localleap, dawn], mode: replace}
budget: {decodes: 416}
workers: {max: 2, gpus: 0}
max_concurrent_trials: 3

# `paper-tracelock` on the puzzle model and the parts that ship with maskfront. It needs only a CPU, and downloads nothing.
name: paper-tracelock-small
model: [tiny]
task:
  - {name: puzzles, kinds: [shuffle], as: shuffle}
  - {name: puzzles, kinds: [sudoku], as: sudoku}
seed: [0, 1]
items: {search: 32, holdout: 120, timing: 16}
margin: 0.1
baseline: {rule: {name: quota, per_step: 1, order: entropy}, length: 16}
aim: methods
space:
  rule:
    quota: {per_step: 1, order: confidence}
    threshold: {tau: 0.9}
    learn2pd: {}
    tracelock: {window: 16, max_commits: 4}
budget: {decodes: 416}
workers: {max: 2, gpus: 0}
max_concurrent_trials: 3

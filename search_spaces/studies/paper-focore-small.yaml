# `paper-focore` on the puzzle model that ships with maskfront. It needs only a CPU, and downloads nothing.
name: paper-focore-small
model: [tiny]
task:
  - {name: puzzles, kinds: [shuffle], as: shuffle}
  - {name: puzzles, kinds: [sudoku], as: sudoku}
seed: [0, 1]
items: {search: 32, holdout: 120, timing: 16}
margin: 0.1
baseline: {rule: {name: quota, per_step: 1}, length: 16}
aim: methods
recommend: best
space:
  rule:
    quota: {per_step: 1, order: confidence}
    focore_a: {steps: null, tau: 0.01, extra: {low: 2, high: 5}}
  guidance:
    cfg: {omega: {low: 0.1, high: 2}}
    focore: {omega: 0.3, k: 4, k_js: 256, decay: 0.9}
budget: {decodes: 320}
workers: {max: 2, gpus: 0}
max_concurrent_trials: 3

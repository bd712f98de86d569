# Every method on the puzzle model that ships with maskfront. It downloads nothing.
name: demo
model: tiny
task: puzzles
items: {search: 144, holdout: 600, timing: 48}
baseline: {rule: {name: quota, per_step: 1}, length: 16}
margin: 0.04
space:
  block: [8, 16]
  cache: [none, dual]
  rule: all
  guidance: all
# The model is so small that two single-threaded CPU workers beat one GPU, or one worker with two threads.
workers: {max: 2, gpus: 0}

name: raced
model: tiny
dtype: float32
task: puzzles
items: {search: 32, holdout: 16, timing: 1}
baseline: {rule: {name: quota, per_step: 1}, length: 16, block: 16}
margin: 0.4
space:
  rule: {threshold: {tau: {low: 0.8, high: 0.99}}, learn2pd: {}}
  guidance: {none: {}, cfg: {}}
racing: {quality: 0.3, risk: 0.5, first: 16}
budget: {trials: 6}
finalists: 3
workers: {max: 1, gpus: 0}
seed: 5

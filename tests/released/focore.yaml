name: focore
model: tiny
dtype: float32
task: {name: puzzles, count: 100}
items: {search: 6, holdout: 12, timing: 1}
margin: 0.5
baseline: {guidance: focore, length: 16, block: 16}
space: {guidance: focore, rule: [quota, focore_a]}
budget: {trials: 4}
racing: false
workers: {max: 1}

# maskfront 0.1.0 (commit e12e0b7) wrote the folder beside this file from it. Only report.html was removed.
name: released
model: tiny
task: puzzles
items: {search: 6, holdout: 6, timing: 1}
baseline: {rule: {name: quota, per_step: 1}, length: 16}
space: {block: 8, cache: none, rule: {learn2pd: {}}}
budget: {trials: 2}
workers: {max: 1, gpus: 0}

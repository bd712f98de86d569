# Real text on a CPU: ModernBERT-base continues English sentences, and GPT-2 judges the result.
# This model is rarely confident, so the thresholds are low and the quota rule carries much of the front.
name: modernbert-text
model: answerdotai/ModernBERT-base
task: {name: continuation, min_tokens: 8}
items: {search: 12, holdout: 40, timing: 4}
baseline: {rule: {name: quota, per_step: 1}, length: 16}
margin: 0.1
space:
  block: [4, 8, 16]
  cache: [none, dual]
  rule:
    quota: {per_step: [1, 2, 3, 4], order: confidence}
    threshold: {tau: {low: 0.05, high: 0.6, log: true}}
    factor: {factor: {low: 1, high: 4}}
aim: front  # So few items can show the trade-off, but confirm little.
budget: {trials: 24}
finalists: 6

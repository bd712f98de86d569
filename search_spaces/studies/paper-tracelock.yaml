# TRACELOCK's main table: confidence order (`quota`), entropy order (the baseline), a threshold, Learn2PD and
# TRACELOCK, in the authors' blocks and window of 128. Each sweep first fits both parts on items that it does
# not hold out. It runs generated code, so add --set task.allow_code_execution=true. It has not run on the real weights.
name: paper-tracelock
model: [Dream-org/Dream-v0-Instruct-7B]
task:
  - {name: gsm8k, protocol: opencompass, shots: 0, as: GSM8K}
  - {name: humaneval, as: HumanEval, with: {items: {search: 24, holdout: 100}}}
items: {search: 200, holdout: 1000}
# The authors decode all 256 positions, so their steps include the tail after the answer.
baseline: {rule: {name: quota, per_step: 1, order: entropy}, length: 256, block: 128, stop_at_eos: false}
aim: methods
space:
  rule:
    quota: {per_step: 1, order: confidence}
    threshold: {tau: 0.9}
    learn2pd: {}
    tracelock: {window: 128, max_commits: 4}
study:
  paper:
    source: the README of TRACELOCK's authors (BobSun98/TraceLock; arXiv:2605.24697)
    note: >-
      They grade GSM8K with a language model, and train one controller on 7,000 prompts of three kinds. We check
      the number, fit our reconstruction of the controller on each task, and tune its threshold.
    figures:
      - {model: &dream Dream-v0-Instruct-7B, task: GSM8K, method: quota, quality: 0.500, steps: 256}
      - {model: *dream, task: GSM8K, method: baseline, quality: 0.659, steps: 256}
      - {model: *dream, task: GSM8K, method: threshold, quality: 0.496, steps: 140.1}
      - {model: *dream, task: GSM8K, method: tracelock, quality: 0.822, steps: 116.1}
      - {model: *dream, task: HumanEval, method: quota, quality: 0.488, steps: 256}
      - {model: *dream, task: HumanEval, method: baseline, quality: 0.549, steps: 256}
      - {model: *dream, task: HumanEval, method: threshold, quality: 0.488, steps: 134.7}
      - {model: *dream, task: HumanEval, method: tracelock, quality: 0.567, steps: 83.1}

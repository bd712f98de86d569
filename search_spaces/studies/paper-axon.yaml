# AXON's main table: the three parallel rules, and AXON over whichever of them suits it best.
# It runs generated code, so add --set task.allow_code_execution=true. It has not run on the real weights.
name: paper-axon
model:
  - GSAI-ML/LLaDA-8B-Instruct
  - Dream-org/Dream-v0-Instruct-7B
task:
  - {name: gsm8k, shots: 5, as: GSM8K}
  - {name: minerva_math, shots: 4, as: Minerva-Math}
  - {name: humaneval, as: HumanEval, with: {items: {search: 34, holdout: 130}}}
  - {name: mbpp, shots: 3, as: MBPP, with: {items: {holdout: 450}}}
items: {search: 200, holdout: 1000}
baseline: {rule: {name: quota, per_step: 1}, length: 256, block: 32}
aim: methods
space:
  rule:
    threshold: {}
    localleap: {}
    dawn: {}
    axon: {base: [threshold, localleap, dawn], mode: replace}
study:
  paper:
    source: AXON, arXiv:2606.04236
    note: >-
      We have not read its table. Its summaries report that 256 passes fall to roughly 70 to 90 on several tasks,
      and that AXON over LocalLeap gains 3.05 points on HumanEval with LLaDA-8B.

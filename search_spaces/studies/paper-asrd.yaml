# ASRD's main table: standard decoding, WINO, Saber and ASRD. WINO is not defined for Dream.
# It runs generated code, so add --set task.allow_code_execution=true. It has not run on the real weights.
name: paper-asrd
model:
  - GSAI-ML/LLaDA-8B-Instruct
  - name: Dream-org/Dream-v0-Instruct-7B
    with: {space: {rule: {saber: {}, asrd: {k: 2}}}}
task:
  - {name: gsm8k, shots: 5, as: GSM8K}
  - {name: math500, shots: 4, as: MATH500, with: {items: {holdout: 500}}}
  - {name: humaneval, as: HumanEval, with: {items: {search: 34, holdout: 130}}}
  - {name: mbpp, shots: 3, as: MBPP, with: {items: {holdout: 450}}}
items: {search: 200, holdout: 1000}
baseline: {rule: {name: quota, per_step: 1}, length: 512, block: 32}
aim: methods
space:
  block: [32, 128]
  rule: {wino: {}, saber: {}, asrd: {k: 2}}
study:
  paper:
    source: summaries of ASRD, arXiv:2606.16847
    note: >-
      We have not read its table, and our ASRD is a reconstruction. The summaries also report speed-ups from 2.5,
      and accuracy up by as much as 6.4% (MATH500, Dream) and 4.9% (HumanEval, LLaDA). They name neither the
      models' variants nor GSM8K, so those are our choice.
    figures:
      - {model: Dream-v0-Instruct-7B, task: MBPP, method: asrd, speedup: 7.2}

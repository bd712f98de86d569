# An ordinary causal LM, on the held-out items of the other `*-humaneval` specs. There is nothing to search:
# it gives the quality and the latency that a diffusion model has to beat.
# It runs generated code, so it starts only with --set task.allow_code_execution=true.
name: causal-lm-humaneval
model: Qwen/Qwen2.5-7B-Instruct
task: {name: humaneval}
items: {search: 54, holdout: 110}
baseline: {length: 512}
space:
  rule: {quota: {order: confidence}}
budget: {trials: 1}

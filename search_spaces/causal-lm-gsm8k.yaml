# An ordinary causal LM, on the held-out items of the other `*-gsm8k` specs. There is nothing to search:
# it gives the quality and the latency that a diffusion model has to beat.
name: causal-lm-gsm8k
model: Qwen/Qwen2.5-7B-Instruct
task: {name: gsm8k, shots: 5}
items: {search: 300, holdout: 1000}
baseline: {length: 512}
space:
  rule: {quota: {order: confidence}}
budget: {trials: 1}

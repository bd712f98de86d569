# TRACELOCK on its paper's backbone, against the threshold and Learn2PD. The sweep first fits both parts
# on training items.
name: tracelock
model: Dream-org/Dream-v0-Instruct-7B
task: {name: gsm8k, protocol: opencompass, shots: 0}
items: {search: 300, holdout: 1000}
baseline: {rule: {name: dream, order: entropy}, length: 256}
space:
  block: [32, 128] # The authors' baselines use 128.
  rule:
    tracelock: {window: [32, 64, 128, 256]}
    learn2pd: {}
    threshold: {}
budget: {trials: 100, hours: 8}

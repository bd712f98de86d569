# `paper-steering` for one attribute on ModernBERT-base, with a very short fit and few prompts. It needs only a CPU.
# The corpus comes from the hub; for a local copy, add --set task.attributes.sentiment=PATH.
name: paper-steering-small
model:
  - {name: answerdotai/ModernBERT-base, as: ModernBERT}
  - name: answerdotai/ModernBERT-base
    as: ModernBERT, uniform
    with: {space: {steering: {sae: {schedule: uniform, strength: [16, 32]}}}}
task:
  - {name: attributes, attributes: {sentiment: {}}, targets: {sentiment: positive}, min_tokens: 4, as: sentiment}
items: {search: 4, holdout: 12, timing: 1}
constraints: {perplexity: {max: 5000}}
margin: 0.05
baseline: {rule: {name: quota, per_step: 2, order: random}, length: 8, temperature: 1, forbid_eos: true}
aim: methods
recommend: best
sampler: grid
space:
  rule: {quota: {per_step: 2, order: random}}
  steering:
    sae: {schedule: adaptive, strength: [32, 64]}
    contrastive: {strength: [8, 16]}
    probe: {strength: [8, 16]}
    pca: {strength: [8, 16]}
fit:
  steering: {layer: 19, texts: 300, text_tokens: 24, tokens: 4000, dict_size: 1536, k: 32, batch_size: 512, steps: 150, lr: 0.001, samples: 12}
max_concurrent_trials: 2

# Steering on a CPU: ModernBERT-base is steered to positive text, and topic and formality are watched for
# interference. The sweep first fits the autoencoder. The corpora come from the hub; for a local copy, add
# --set task.attributes.sentiment=PATH, and the same for topic and formality.
name: modernbert-steering
model: answerdotai/ModernBERT-base
task:
  name: attributes
  attributes: {sentiment: {}, topic: {}, formality: {}}
  targets: {sentiment: positive}
items: {search: 24, holdout: 60, timing: 4}
objectives: [control, perplexity, latency]
constraints: {perplexity: {max: 800}}  # About 1.5 times the baseline's.
recommend: best
margin: 0.05
baseline: {rule: {name: quota, order: random}, length: 12, temperature: 1, forbid_eos: true}
space:
  rule:
    quota: {per_step: [1, 2], order: random}
  steering:
    sae: {strength: {low: 4, high: 96, log: true}}
    contrastive: {strength: {low: 4, high: 32, log: true}}
    probe: {strength: {low: 4, high: 32, log: true}}
    pca: {strength: {low: 4, high: 32, log: true}}
fit:
  steering: {layer: 19, k: 64, lr: 0.001, text_tokens: 32}
budget: {trials: 24}
finalists: 6

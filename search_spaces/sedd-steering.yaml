# SEDD is steered to three attributes at once, by the adaptive schedule and its four baselines.
# The sweep first fits the autoencoder. This spec has not run on the real weights, so the limit on perplexity
# is a guess: set it to about 1.5 times the baseline's.
name: sedd-steering
model: louaaron/sedd-small
task:
  name: attributes
  attributes: {sentiment: {}, topic: {}, formality: {}}
  targets: {sentiment: positive, topic: sports, formality: formal}
  min_tokens: 32
  fitted_judge: {tokens: 64}
items: {search: 60, holdout: 120}
repeats: 2
objectives: [control, perplexity, latency]
constraints: {perplexity: {max: 250}}
recommend: best
margin: 0.05
baseline: {rule: {name: quota, order: random}, length: 64, temperature: 1, forbid_eos: true}
space:
  rule:
    quota: {per_step: [1, 2, 4], order: random}
  steering: [sae, contrastive, probe, pca]
fit:
  steering: {texts: 2000, text_tokens: 128, tokens: 2000000, steps: 10000}
budget: {trials: 100, hours: 8}

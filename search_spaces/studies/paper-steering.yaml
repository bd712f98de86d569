# The main table of "Steering without breaking": adaptive steering and its four baselines, on four models and
# seven combinations of three attributes. Each model is listed again for the uniform schedule, and is loaded and
# fitted once. It has not run on the real weights, so the limits on perplexity are guesses: set them to about
# 1.5 times the baseline's.
name: paper-steering
model:
  - {name: kuleshov-group/mdlm-owt, as: MDLM}
  - name: kuleshov-group/mdlm-owt
    as: MDLM, uniform
    with: {space: &uniform {steering: {sae: {schedule: uniform}}}}
  - {name: louaaron/sedd-small, as: SEDD}
  - {name: louaaron/sedd-small, as: "SEDD, uniform", with: {space: *uniform}}
  - {name: Dream-org/Dream-v0-Base-7B, as: Dream, with: {constraints: &fluent {perplexity: {max: 100}}}}
  - {name: Dream-org/Dream-v0-Base-7B, as: "Dream, uniform", with: {constraints: *fluent, space: *uniform}}
  - {name: GSAI-ML/LLaDA-8B-Base, as: LLaDA, with: {constraints: *fluent}}
  - {name: GSAI-ML/LLaDA-8B-Base, as: "LLaDA, uniform", with: {constraints: *fluent, space: *uniform}}
task:
  - &task
    name: attributes
    attributes: {sentiment: {}, topic: {}, formality: {}}
    min_tokens: 32
    fitted_judge: {tokens: 64}
    as: sentiment
    targets: {sentiment: positive}
  - {<<: *task, as: topic, targets: {topic: sports}}
  - {<<: *task, as: formality, targets: {formality: formal}}
  - {<<: *task, as: sentiment+topic, targets: {sentiment: positive, topic: sports}}
  - {<<: *task, as: sentiment+formality, targets: {sentiment: positive, formality: formal}}
  - {<<: *task, as: topic+formality, targets: {topic: sports, formality: formal}}
  - {<<: *task, as: all three, targets: {sentiment: positive, topic: sports, formality: formal}}
items: {search: 60, holdout: 120}
repeats: 2
constraints: {perplexity: {max: 250}}
margin: 0.05
baseline: {rule: {name: quota, order: random}, length: 64, temperature: 1, forbid_eos: true}
aim: methods
recommend: best
space:
  rule: {quota: {per_step: 1, order: random}}
  steering: {sae: {schedule: adaptive}, contrastive: {}, probe: {}, pca: {}}
fit:
  steering: {texts: 2000, text_tokens: 128, tokens: 1000000, steps: 10000}
study:
  warm_start: false  # A recipe names its targets, so it is of no use to the next task.
  paper:
    source: summaries of "Steering without breaking", arXiv:2605.10971
    note: >-
      We have not read its table, and our steering is a reconstruction. Quality is the judges' confidence in the
      targets. The summaries report up to 93% for three attributes at once, and for topic on MDLM a perplexity
      of 50 to 57 against 59 to 93 for the uniform schedule. The seven combinations are our reading.

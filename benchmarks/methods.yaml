# Every method at an equal budget, on three small models. docs/methods/comparison.md has the result.
#
#   maskfront sweep benchmarks/methods.yaml --out runs/methods
#   maskfront report runs/methods --export runs/methods-tables
#
# The bundled models are listed twice, so that guidance is tried over a few rules and not over all.
name: methods
aim: methods
objectives: [quality, passes]
margin: 0.05
dtype: float32
workers: {max: 1, gpus: 0}
max_concurrent_trials: 4
study: {warm_start: false, transfer: false}
model:
  - name: tiny
    with:
      task: &puzzles
        - name: puzzles
          size: 16
          as: length 16
          with: {baseline: {length: 16}, items: {search: 64, holdout: 300, timing: 1}}
        - name: puzzles
          size: 32
          as: length 32
          with: {baseline: {length: 32}, items: {search: 48, holdout: 150, timing: 1}}
      space:
        rule: &rules [quota, threshold, factor, eb, klass, localleap, dawn, axon, wino, saber, asrd, hierarchy, credit, tracelock, learn2pd]
  - name: tiny
    as: tiny, guided
    with:
      task: *puzzles
      space: &guided
        rule: [quota, threshold, focore_a]
        guidance: [cfg, focore]
  - name: tiny-block
    with:
      task: &chains
        - name: chains
          with: {baseline: {rule: quota, block: 16}, items: {search: 32, holdout: 150, timing: 1}}
      space: {rule: *rules}
      fit: {tracelock: {prompts: 400}, learn2pd: {prompts: 400}}
  - name: tiny-block
    as: tiny-block, guided
    with: {task: *chains, space: *guided}
  - name: answerdotai/ModernBERT-base
    as: ModernBERT
    with:
      task:
        - name: continuation
          with: {baseline: {length: 16}, items: {search: 6, holdout: 16, timing: 1}}
      budget: {decodes: 366}
      fit: {tracelock: {prompts: 32, keep_fraction: 1}, learn2pd: {prompts: 32}}
      # ModernBERT is rarely confident, so within their own ranges most rules would commit one token a step.
      # Each bar on confidence reaches ten times lower, and those on entropy and drift loosen alike.
      space:
        rule:
          quota: {}
          threshold: {tau: &low {low: 0.05, high: 0.99, log: true}}
          factor: {factor: {low: 0.2, high: 8}}
          eb: {gamma: {low: 0.01, high: 30, log: true}}
          klass: {tau: *low, epsilon: {low: 0.001, high: 1, log: true}}
          localleap: {tau: *low, tau_relaxed: *low}
          dawn: {tau_high: *low, tau_induce: *low, tau_low: *low}
          axon: {base: {threshold: {tau: *low}}}
          wino: {tau: *low, tau_verify: *low}
          saber: {}
          asrd: {tau: *low}
          hierarchy: {tau: *low, tau_low: *low, tau_remask: [0, 0.03, 0.3]}
          credit: {tau: *low}
          tracelock: {theta: *low}
          learn2pd: {theta: *low}

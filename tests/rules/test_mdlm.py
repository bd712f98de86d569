"""The distribution of MDLM's sampler, against the authors' formulas."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.stats import chisquare

from maskfront.engine.engine import Engine
from tests.models import backbone, decode, request
from tests.rules.bench import blank_canvas, distributions, logits, path, started

PROMPT = [93, 54, 28]


@pytest.mark.parametrize("steps", [1, 4, 25])
def test_a_step_from_t_to_s_reveals_a_share_of_t_minus_s_over_t(steps):
    canvas = blank_canvas(20000)
    rule, times = started({"name": "mdlm", "steps": steps}, canvas), np.linspace(1, 1e-5, steps + 1)
    for now, then in pairwise(times):
        look, commit, masks = rule.look(canvas), rule.step(canvas, None).commit, len(canvas.masked)
        chance = (now - then) / now
        assert look.time == pytest.approx(now)
        assert np.array_equal(look.rows, commit)
        assert abs(len(commit) - masks * chance) <= 4 * np.sqrt(masks * chance * (1 - chance)) + 1
        canvas.write(commit, 1)


def test_the_last_pass_takes_the_most_probable_token():
    canvas = blank_canvas(500000)
    rule = started({"name": "mdlm", "steps": 1}, canvas)
    assert rule.look(canvas).filter is None
    canvas.write(rule.step(canvas, None).commit, 1)
    assert 0 < len(canvas.masked) < 20
    assert (rule.look(canvas).filter.top_k, rule.look(canvas).time) == (1, pytest.approx(1e-5))


def test_at_temperature_1_tokens_follow_the_distribution_without_the_mask():
    model, length, draws = backbone("mdlm"), 12, 200
    want = distributions("mdlm", logits("mdlm", PROMPT + [model.info.mask_id] * length))[len(PROMPT) :]
    rule = {"name": "mdlm", "steps": 1}
    requests = (request(PROMPT, rule, length=length, temperature=1, seed=seed) for seed in range(draws))
    counts = np.bincount(np.ravel([one.ids for one in Engine(model).decode(requests)]), minlength=131)
    expected = draws * want.sum(0)
    common = expected > 5
    assert counts[model.info.mask_id] == 0
    pooled = ([*values[common], values[~common].sum()] for values in (counts, expected))
    assert chisquare(*pooled).pvalue > 0.001


def test_a_step_that_reveals_nothing_costs_no_pass():
    decoded = decode("mdlm", PROMPT, {"name": "mdlm", "steps": 10**6}, length=6)
    assert decoded.passes == 6
    assert sorted(decoded.commit_steps) == list(range(6)) != decoded.commit_steps


def test_it_ignores_blocks():
    assert path("mdlm", "mdlm", PROMPT, block=4) == path("mdlm", "mdlm", PROMPT)

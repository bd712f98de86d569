"""The distribution of SEDD's samplers, against the authors' formulas."""

import numpy as np
import pytest

from maskfront.engine.engine import Engine
from maskfront.errors import UserError
from maskfront.methods import Canvas
from tests.models import backbone, decode, request
from tests.rules.bench import logits, readout, started

PROMPT, MASK = [93, 54, 28], 130


def weight(predictor, t, s):
    """What a score is multiplied by to give the probability of its jump."""
    euler, analytic = (t - s) * 0.999 / (1 - 0.999 * t), (1 - 0.999 * s) / (1 - 0.999 * t) - 1
    return euler if predictor == "euler" else analytic


def scores(rows, t):
    return np.exp(rows[..., :MASK]) / (1 / (1 - 0.999 * t) - 1) / MASK


@pytest.mark.parametrize("predictor", ["euler", "analytic"])
@pytest.mark.parametrize(("model", "level"), [("sedd", -1.0), ("sedd", 0.5), ("sedd", 200), ("mdlm", 0)])
def test_the_chance_of_a_jump_at_each_step(predictor, model, level):
    """All logits are at `level`. At 0 the scores are those that a model of probabilities implies."""
    size, times = 20000, np.linspace(1, 1e-5, 5)
    canvas = Canvas(backbone(model), (), size, size)
    rule = started({"name": "sedd", "steps": 4, "predictor": predictor}, canvas)
    seen = readout(log_total=np.full(size, level + np.log(MASK))) if model == "sedd" else None
    for canvas.steps in range(4):
        t, s = times[canvas.steps : canvas.steps + 2]
        chance = min(1, weight(predictor, t, s) * scores(np.full(MASK, float(level)), t).sum())
        assert rule.look(canvas).time == pytest.approx(t)
        assert len(rule.step(canvas, seen).commit) / size == pytest.approx(chance, abs=0.012)
    canvas.steps = 4
    assert rule.look(canvas).time == pytest.approx(1e-5)
    assert len(rule.step(canvas, seen).commit) == size


def test_a_first_step_on_the_model_jumps_to_each_token_by_its_score():
    steps, length, draws = 479, 60, 80
    rows = logits("sedd", PROMPT + [MASK] * length, time=1.0)[len(PROMPT) :]
    jumps = weight("euler", 1, 1 - (1 - 1e-5) / steps) * scores(rows, 1)
    jumps /= np.maximum(jumps.sum(1, keepdims=True), 1)
    rule, engine = {"name": "sedd", "steps": steps, "predictor": "euler"}, Engine(backbone("sedd"))
    jobs = [engine.submit(request(PROMPT, rule, length=length, temperature=1, seed=n)) for n in range(draws)]
    engine.step()
    counts = np.bincount(np.ravel([job.decode.canvas.ids[len(PROMPT) :] for job in jobs]))
    expected = draws * np.append(jumps.sum(0), length - jumps.sum())
    assert 100 < expected[MASK] < draws * length - 100
    assert (np.abs(counts - expected) < 4 * np.sqrt(expected) + 2).all()


def test_the_most_steps_that_it_takes_end_without_the_backstop():
    rule = {"name": "sedd", "steps": 15}
    for seed in range(5):
        assert "overdue_steps" not in decode("mdlm", PROMPT, rule, length=2, seed=seed).counts
    with pytest.raises(UserError, match="under 16 steps at length 2"):
        decode("sedd", PROMPT, rule | {"steps": 16}, length=2)

"""Whole decodes are checked against the vectors, in tests/rules/test_golden_methods.py."""

import math

import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon

from maskfront.engine.engine import Engine
from tests.models import backbone, decode, request
from tests.rules.bench import PROMPT, distributions, logits, path, watch

RULE = {"name": "quota", "per_step": 2}


@pytest.mark.parametrize("model", ["llada", "dream"])
def test_over_the_whole_vocabulary_the_instability_is_jensen_shannon_and_0_at_masks(model):
    mask, steps = backbone(model).info.mask_id, {}
    for job in watch(model, RULE, guidance={"name": "focore", "k_js": 999, "decay": 0}):
        canvas = job.decode.canvas
        if job.outcome is None and job.query.look.contrast:
            steps[canvas.steps] = canvas.ids.copy(), canvas.shared["instability"]
    assert len(steps) == 7
    for step in range(2, 8):
        ids, instability = steps[step]
        now, before = (distributions(model, logits(model, one)) for one in (ids, steps[step - 1][0]))
        expected = np.where(ids == mask, 0, jensenshannon(now, before, axis=1) ** 2)
        np.testing.assert_allclose(instability, expected, atol=1e-5)
        assert 0 <= instability.min() <= instability.max() <= math.log(2)


def test_with_room_for_every_token_the_second_pass_sees_only_masks():
    jobs = watch("llada", RULE, guidance={"name": "focore", "k": 99})
    contrast = next(job.query.mix.contrast for job in jobs if job.query.mix.contrast)
    assert set(contrast.feed.ids) == {backbone("llada").info.mask_id}


def test_a_rule_that_reads_drift_compares_guided_steps_with_each_other():
    for job in watch("llada", "klass", guidance="focore"):
        if job.outcome is None and job.decode.canvas.steps > 1:
            assert bool(job.query.previous.contrast) == bool(job.query.mix.contrast)


def test_on_a_block_model_each_block_opens_unguided():
    decoded = decode("sdar", [20, 21, 22, 23], "quota", guidance="focore", block=4)
    assert (decoded.steps, decoded.counts["guided_steps"]) == (16, 12)


@pytest.mark.parametrize("off", [{"omega": 0}, {"k": 0}])
def test_with_nothing_to_contrast_it_is_plain_decoding(off):
    assert path("llada", RULE, guidance={"name": "focore", **off}) == path("llada", RULE)


@pytest.mark.parametrize("rule", ["threshold", "klass", "dawn", "axon", "wino", "asrd"])
def test_every_step_but_the_first_takes_two_passes_whatever_the_rule_feeds(rule):
    engine = Engine(backbone("llada"))
    (decoded,) = engine.decode([request(PROMPT, rule, guidance="focore", length=10)])
    assert engine.passes_run == decoded.passes == 2 * decoded.steps - 1
    assert decoded.counts["guided_steps"] == decoded.steps - 1


def test_hiding_a_token_never_changes_it():
    committed = {}
    for job in watch("llada", RULE, guidance={"name": "focore", "omega": 1.5}):
        canvas = job.decode.canvas
        assert all(canvas.ids[position] == token for position, token in committed.items())
        committed = {position: canvas.ids[position] for position in canvas.visible_in(canvas.generated)}
    assert len(committed) == 16

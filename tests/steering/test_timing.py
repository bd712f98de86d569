"""The profile against a language whose attributes form at known times, and the sums of its benchmark."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from benchmarks.steering.timing import language
from benchmarks.steering.timing.decoding import Samples
from benchmarks.steering.timing.language import BLOCK, LENGTH
from benchmarks.steering.timing.tables import control_within
from maskfront.fitting import Workbench
from maskfront_workloads.steering import profile
from maskfront_workloads.steering.autoencoder import Autoencoder
from maskfront_workloads.steering.schedule import variance_shares
from tests.models import backbone

MASK, SAMPLES = -1, 40
_rng = np.random.default_rng(0)
WORDS, STEPS = language.draw(_rng, 2000)[0], language.random_steps(_rng, 2000)


def beliefs(ids):
    """A perfect model's residual stream: its confidence in each attribute, at every position."""
    words = np.array([ids])
    return np.repeat(1 + language.confidence(words, words != MASK), LENGTH, axis=0)


def measured(folder, stream=beliefs, *, bins=LENGTH, block_size=None, **more):
    def decode(requests):
        for request in requests:
            number = request.seed[1]
            yield SimpleNamespace(ids=WORDS[number].tolist(), commit_steps=STEPS[number].tolist())

    bench = Workbench(
        backbone=replace(backbone("tiny").info, mask_id=MASK, block_size=block_size),
        device="cpu",
        prompts=[[]],
        length=LENGTH,
        block=BLOCK,
        seed=0,
        decode=decode,
        scratch=folder,
        residuals=lambda sequences, layer: map(stream, sequences),
        **more,
    )
    autoencoder = Autoencoder(torch.eye(3), torch.zeros(3), 1, 3)
    return profile.measure(
        bench, autoencoder, np.eye(3), folder / "kept", layer=1, samples=SAMPLES, bins=bins
    )


@pytest.fixture(scope="module")
def variance(tmp_path_factory):
    return measured(tmp_path_factory.mktemp("profile")).variance_TJ


def test_the_attributes_form_early_gradually_and_late():
    early, gradual, late = language.formation(WORDS, STEPS).cumsum(1)
    assert early[1] > 0.5 > gradual[2]
    assert late[BLOCK - 1] == pytest.approx(0, abs=1e-3)


def test_the_profile_of_a_perfect_model_is_the_true_one(variance):
    true = language.formation(WORDS[:SAMPLES], STEPS[:SAMPLES])
    assert np.array([variance_shares(row) for row in variance]) == pytest.approx(true, abs=0.02)


def test_neither_drift_nor_a_massive_token_passes_for_forming(variance, tmp_path):
    def disturbed(ids):
        stream = beliefs(ids) + 0.01 * ids.count(MASK) ** 2
        stream[0] *= 1000 if ids[0] != MASK else 1
        return stream

    assert measured(tmp_path, disturbed).variance_TJ == pytest.approx(variance, abs=1e-6)


def test_on_a_block_model_moving_to_the_next_block_does_not_pass_for_forming(variance, tmp_path):
    def with_a_mark_of_the_sample(ids):
        stream = beliefs(ids)
        stream[BLOCK:] += ids[:BLOCK].count(0) * (MASK not in ids[:BLOCK])
        return stream

    found = measured(tmp_path, with_a_mark_of_the_sample, block_size=BLOCK).variance_TJ
    assert found == pytest.approx(variance, abs=1e-6)


def test_a_bin_holds_the_mean_of_its_steps_however_many_they_are(variance, tmp_path):
    expected = [some.mean(1) for some in np.split(variance, [6, 11], axis=1)]
    np.testing.assert_allclose(measured(tmp_path, bins=3).variance_TJ.T, expected)


def test_a_profile_that_is_interrupted_half_way_resumes_to_the_same(variance, tmp_path):
    def interrupt(stage, done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        measured(tmp_path, report=interrupt)
    assert np.array_equal(measured(tmp_path).variance_TJ, variance)


def test_a_perfect_sampler_has_no_divergence_and_the_languages_own_perplexity():
    assert language.PROBABILITIES_ZLV.sum(2) == pytest.approx(1)
    exact = np.stack([language.predictions(WORDS, step > STEPS)[step == STEPS] for step in range(LENGTH)], 1)
    written = np.take_along_axis(WORDS, STEPS.argsort(1), 1)
    chain = np.log(np.take_along_axis(exact, written[..., None], 2)).sum((1, 2))
    assert chain == pytest.approx(language.log_probability(WORDS))
    surprisal, divergence = Samples(WORDS, STEPS, exact).costs()
    assert divergence == pytest.approx(0)
    assert surprisal.sum() == pytest.approx(-chain.mean(), rel=0.01)


def test_control_is_read_between_strengths_where_the_added_cost_reaches_its_limit():
    curve = [
        {
            "strength": one,
            "control": 0.5 + one / 10,
            "divergence": 5 + 2 * one,
            "surprisal": 3 + np.log1p(one),
        }
        for one in (0, 1, 2, 4)
    ]
    assert control_within(curve, "divergence", 3) == pytest.approx(0.65, abs=1e-3)
    assert control_within(curve, "perplexity", 2.5) == pytest.approx(0.65, abs=1e-3)
    assert control_within(curve, "divergence", 99) == pytest.approx(0.9)

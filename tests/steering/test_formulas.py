import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from maskfront_workloads.steering.autoencoder import Autoencoder
from maskfront_workloads.steering.contrasts import Corpus, contrast
from maskfront_workloads.steering.features import (
    Moments,
    effectiveness_ratios,
    gaps_and_effects,
    interference,
    select,
)
from maskfront_workloads.steering.schedule import (
    commitment,
    dispersion,
    predicted_gain,
    progress_bin,
    weights,
)

generators = st.integers(0, 2**32).map(np.random.default_rng)


def unit_rows(rng, count, width):
    rows = rng.normal(size=(count, width))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def test_cohens_d_of_a_worked_example():
    target = Moments.of(np.array([[2.0], [4.0]])) + Moments.of(np.array([[6.0]]))
    gaps, effects = gaps_and_effects(target, Moments.of(np.array([[0.0], [2.0]])))
    assert gaps == pytest.approx([3])
    assert effects == pytest.approx([3 / np.sqrt((2 * 4 + 1 * 2) / 3)])


def test_selection_is_by_the_size_of_d_with_ties_to_the_lower_index():
    assert select({"a": np.array([0.1, 0.5, -0.9, -0.5, 0.5])}, 3)["a"].tolist() == [2, 1, 3]


def test_a_contested_feature_goes_to_the_larger_d_and_the_loser_takes_its_next_best():
    chosen = select({"a": np.array([0.8, 0.7, 0.3, 0.0]), "b": np.array([-0.9, 0.0, 0.1, 0.2])}, 2)
    assert {name: some.tolist() for name, some in chosen.items()} == {"a": [1, 2], "b": [0, 3]}


@given(generators, st.integers(1, 12))
def test_selections_are_disjoint_whatever_the_order_of_the_attributes(rng, count):
    effects = {name: rng.normal(size=24).round(1) for name in "abc"}
    chosen, backwards = select(effects, count), select(dict(reversed(effects.items())), count)
    assert len(np.unique(np.concatenate(list(chosen.values())))) == 3 * min(count, 8)
    assert all(np.array_equal(chosen[name], backwards[name]) for name in effects)


def test_the_ratio_evens_attributes_out_down_to_its_floor():
    assert effectiveness_ratios({"a": 2, "b": 1, "c": 0.02}, 0.1) == {"a": 1, "b": 0.5, "c": 0.1}
    assert effectiveness_ratios({"a": 0.3}, 0.1) == {"a": 1}


def test_commitment_is_the_growth_with_the_last_bin_repeated():
    assert commitment(np.array([0.0, 3, 2, 3])) == pytest.approx([0.6, 0, 0.2, 0.2])


@pytest.mark.parametrize("activation", [[3.0, 2, 2, 1], [5.0]])
def test_commitment_is_uniform_if_nothing_grows(activation):
    assert commitment(np.array(activation)) == pytest.approx([1 / len(activation)] * len(activation))


def test_weights_below_the_cutoff_are_zero_and_energy_matches_the_uniform_schedule():
    shares = np.array([0.5, 0.01, 0.25, 0.24])
    assert weights(shares, 0.05) == pytest.approx([1, 0, 0.5, 0.48])
    assert np.square(weights(shares, 0.05, energy=True)).mean() == pytest.approx(1)


def test_progress_is_cut_into_equal_bins():
    assert [progress_bin(visible, 6, 3) for visible in range(7)] == [0, 0, 1, 1, 2, 2, 2]


@given(st.integers(2, 50))
def test_a_profile_of_one_bin_has_the_greatest_dispersion(bins):
    assert dispersion(np.eye(bins)[0]) ** 2 == pytest.approx(bins - 1)


@given(generators, st.integers(2, 50))
def test_at_equal_cost_the_adaptive_schedule_gains_what_the_dispersion_predicts_and_none_gains_more(
    rng, bins
):
    shares = rng.dirichlet(np.full(bins, 0.5))
    uniform_control, other = shares.sum(), weights(rng.random(bins), 0, energy=True)
    assert weights(shares, 0, energy=True) @ shares / uniform_control == pytest.approx(predicted_gain(shares))
    assert other @ shares / uniform_control <= predicted_gain(shares) + 1e-9


@given(generators, st.integers(1, 9), st.integers(1, 9))
def test_interference_stays_within_its_bounds(rng, own, others):
    columns, gaps, other = unit_rows(rng, own, 12), rng.normal(size=own), unit_rows(rng, others, 12)
    found = interference(columns, gaps, other)
    assert found.actual == pytest.approx(np.linalg.norm(other @ (gaps @ columns)))
    assert found.actual <= found.bound + 1e-9 <= found.loose + 2e-9
    assert interference(columns, gaps, np.vstack([other, columns[:1]])).coherence == pytest.approx(1)


@given(generators)
def test_swapping_the_corpora_negates_every_direction(rng):
    corpora = {
        name: Corpus(Moments.of(rng.random((12, 9))), rng.normal(shift, size=(12, 5)))
        for name, shift in (("a", 0), ("b", 2))
    }
    one, other = contrast(corpora, "a"), contrast(corpora, "b")
    for name in one:
        assert one[name] == pytest.approx(-other[name], abs=1e-3)
    assert all(one[name].sum() < 0 for name in ("contrastive", "probe", "pca"))
    assert np.array_equal(*(select({"x": found["effects"]}, 4)["x"] for found in (one, other)))


@given(generators, st.integers(1, 8))
def test_the_autoencoder_follows_its_formula_with_at_most_k_features(rng, k):
    columns, mean, h = (torch.tensor(rng.normal(size=size)).float() for size in ((16, 6), 6, (5, 6)))
    autoencoder, unit = Autoencoder(columns, mean, 3.0, k), torch.nn.functional.normalize(columns, dim=1)
    dense = ((h - mean) @ unit.T).relu()
    dense *= dense >= dense.topk(k).values[:, -1:]
    found = autoencoder.totals(h.numpy(), np.arange(5), 5)
    assert (found > 0).sum(1).max() <= k
    assert found == pytest.approx(dense.numpy(), abs=1e-4)
    assert torch.allclose(autoencoder(h), dense @ unit + mean, atol=1e-4)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from maskfront_workloads.rules.dawn import Dawn, independent_set
from tests.rules.bench import blank_canvas, commits, path


@given(arrays(bool, (6, 6), elements=st.booleans(), fill=st.nothing()))
def test_the_independent_set_holds_no_linked_pair_and_cannot_grow(depends):
    np.fill_diagonal(depends, False)
    kept, linked = independent_set(depends), depends | depends.T
    assert not linked[kept][:, kept].any()
    assert all((linked[left_out] & kept)[:left_out].any() for left_out in np.flatnonzero(~kept))


def test_without_edges_it_is_the_threshold_at_tau_low():
    rule = {"name": "dawn", "tau_edge": 1.1, "tau_low": 0.6}
    assert path("llada", rule) == path("llada", {"name": "threshold", "tau": 0.6})


def test_with_equal_thresholds_it_is_the_threshold():
    rule = {"name": "dawn", "tau_high": 0.7, "tau_induce": 0.7, "tau_low": 0.7}
    assert path("dream", rule) == path("dream", {"name": "threshold", "tau": 0.7})


@pytest.mark.parametrize(("cautious", "expected"), [(False, {0, 1}), (True, {0})])
def test_only_a_cautious_candidate_waits_for_a_commit_that_is_merely_safe(cautious, expected):
    rule = {"name": "dawn", "cautious": cautious, "tau_sink": 1}
    assert commits(rule, [0.95, 0.8], peak=[0.95, 0.8], attention=[[1.0, 0.0], [0.5, 0.5]]) == expected


@pytest.mark.parametrize(("peak", "expected"), [(0.95, {1, 2}), (0.5, {1})])
def test_an_anchor_is_judged_by_its_top_probability_not_by_its_sample(peak, expected):
    rule = {"name": "dawn", "tau_sink": 1, "tau_low": 0.9}
    attention = [[1.0, 0, 0], [0, 1.0, 0], [0.5, 0, 0.5]]
    seen = {"peak": [peak, 0.95, 0.8], "attention": attention}
    assert commits(rule, [0.01, 0.95, 0.8], blank_canvas(2, prompt=[7]), **seen) == expected


@pytest.mark.parametrize(("size", "floor", "has_sinks"), [(20, 3, False), (20, 0, True), (100, 3, True)])
def test_the_floor_spares_average_keys_in_short_sequences_only(size, floor, has_sinks):
    uniform = np.full((size, size), 1 / size, np.float32)
    cleaned = Dawn(tau_sink=0.005, sink_floor=floor).cleaned(blank_canvas(1), uniform, np.array([2, 5]))
    expected = np.zeros((2, size)) if has_sinks else (1 - np.eye(size)[[2, 5]]) / size
    np.testing.assert_allclose(cleaned, expected)

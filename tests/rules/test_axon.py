import itertools
import math

import numpy as np
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from maskfront_workloads.rules.axon import Axon, greedy_cover
from tests.models import backbone, decode, request
from tests.rules.bench import PROMPT, commits, path

COLUMNS = 5
weight_tables = arrays(np.float64, (4, COLUMNS), elements=st.integers(0, 20), fill=st.nothing())
EQUALLY_SURE = np.full(COLUMNS, 0.5)


def coverage(weights, columns):
    return sum(max((row[column] for column in columns), default=0) for row in weights)


@pytest.mark.parametrize("base", ["threshold", "localleap", "dawn"])
def test_without_interventions_it_is_its_base_rule(base):
    rule = {"name": "axon", "base": base, "interventions": 0}
    assert path("dream", rule, block=8) == path("dream", base, block=8)


@given(weight_tables)
def test_gains_are_those_of_a_monotone_submodular_coverage(weights):
    order, gains = zip(*greedy_cover(weights, EQUALLY_SURE, "max"), strict=True)
    assert sorted(order) == list(range(COLUMNS))
    assert np.cumsum(gains).tolist() == [coverage(weights, order[: size + 1]) for size in range(COLUMNS)]
    assert list(gains) == sorted(gains, reverse=True)
    assert gains[-1] >= 0


@given(weight_tables, st.integers(1, COLUMNS))
def test_greedy_comes_within_its_guarantee_of_the_optimum(weights, size):
    chosen = [column for column, _ in greedy_cover(weights, EQUALLY_SURE, "max")][:size]
    optimum = max(coverage(weights, columns) for columns in itertools.combinations(range(COLUMNS), size))
    assert coverage(weights, chosen) >= (1 - 1 / math.e) * optimum


def test_a_duplicate_gains_nothing_except_under_the_additive_ablation():
    weights, confidence = np.array([[3.0, 3.0, 0.0], [0.0, 0.0, 1.0]]), np.full(3, 0.5)
    assert list(greedy_cover(weights, confidence, "max")) == [(0, 3), (2, 1), (1, 0)]
    assert list(greedy_cover(weights, confidence, "sum")) == [(0, 3), (1, 3), (2, 1)]


def test_without_any_weight_the_most_confident_candidate_wins():
    assert next(greedy_cover(np.zeros((2, 3)), np.array([0.4, 0.6, 0.5]), "max")) == (1, 0)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, {1}),
        ({"mode": "union"}, {0, 1}),
        ({"anchors": 2}, {1, 4}),
        ({"anchors": 2, "objective": "sum"}, {1, 2}),
        ({"candidates": 1}, {0}),
        ({"interventions": 0}, {0}),
    ],
)
def test_it_reveals_what_the_doubtful_positions_attend_to(given, expected):
    # Position 0 is safe but of no use to the rest. Position 3 needs 1 or 2, and position 5 needs 4.
    attention = np.eye(6)
    attention[3], attention[5] = [0, 0.5, 0.5, 0, 0, 0], [0, 0, 0, 0, 0.2, 0.8]
    rule = {"name": "axon", "base": "threshold", "tau_sink": 1, **given}
    assert commits(rule, [0.95, 0.7, 0.6, 0.2, 0.6, 0.2], attention=attention) == expected


def test_a_step_is_one_pass_and_attention_is_read_only_while_the_gate_may_fire():
    rule = {"name": "axon", "base": "threshold", "first_steps_only": True}
    decoded = decode("llada", PROMPT, rule)
    assert decoded.counts["gate_fired"] == 1
    assert decoded.passes == decoded.steps > 1
    assert decoded.work.watched_pairs == (len(PROMPT) + 16) ** 2 * backbone("llada").info.depth


def test_giving_alpha_implies_the_blend_gate_on_any_family():
    def gate(**given):
        recipe = request(PROMPT, {"name": "axon", **given}).recipe
        return recipe.resolved(backbone("dream").info).rule.gate

    assert (gate(), gate(alpha=0.3), gate(alpha=0.3, gate="coverage")) == ("pace", "blend", "coverage")


@pytest.mark.parametrize(
    ("base", "complaint"), [("wino", "not wino"), ({"name": "dawn", "layers": 2}, "Set `layers` on axon")]
)
def test_a_base_that_cannot_work_is_refused(base, complaint):
    with pytest.raises(pydantic.ValidationError, match=complaint):
        Axon(base=base)

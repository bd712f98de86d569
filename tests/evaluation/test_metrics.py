"""Fronts, prices and figures."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskfront.engine.request import Work
from maskfront.errors import UserError
from maskfront.evaluation import metrics, pareto
from maskfront.evaluation.cost_model import CostModel
from maskfront.records.rows import Output
from maskfront.tasks import Item, Scorer
from maskfront.tasks.checks import check_scorer, checked_scores
from maskfront_workloads.tasks.puzzles import Puzzles

POINTS = st.integers(2, 3).flatmap(lambda size: st.lists(st.tuples(*[st.integers(0, 6)] * size), min_size=1))


@given(POINTS)
def test_the_front_is_what_nothing_beats(points):
    unbeaten = {p for p in points if not any(q != p and all(np.less_equal(q, p)) for q in points)}
    assert sorted(points[index] for index in pareto.undominated(points)) == sorted(unbeaten)


@given(POINTS, st.integers(3, 5))
def test_thinning_keeps_the_best_of_each_objective(points, most):
    kept = pareto.thinned(points, most)
    assert len(kept) == min(most, len(pareto.undominated(points)))
    assert (np.array(points)[kept].min(0) == np.array(points).min(0)).all()


def test_thinning_drops_the_favoured_points_last():
    points = [(0, 9), (0.1, 8.9), (1, 1), (9, 0)]
    assert pareto.thinned(points, 3) == [0, 2, 3]
    assert pareto.thinned(points, 3, favoured={1}) == [0, 1, 3]


def test_prices_predict_work_that_they_were_not_fitted_on():
    rng = np.random.default_rng(0)
    works = [Work(4, *rng.integers(1, 1000, 7).tolist(), rule_s=0.01) for _ in range(30)]
    seconds = [0.01 + 1e-3 * work.reads + 2e-5 * work.rows + 1e-6 * work.head_rows for work in works]
    costs = CostModel.fit(list(zip(works[:10], seconds, strict=False)))
    assert costs.estimate(works[10:]) == pytest.approx(seconds[10:])


def test_one_pause_does_not_move_a_rules_own_cost():
    works = [Work(steps=10, rule_s=0.01)] * 4 + [Work(steps=10, rule_s=5)]
    assert CostModel({}).estimate(works) == pytest.approx([0.01] * 5)


def test_seeds_are_averaged_within_an_item_and_give_pass_at_k():
    blank = Output(0, "search", "", 0, "", [], 0, Work(), {}, {}, "")
    marks = {"a": [1, 0, 0, 0], "b": [0, 0, 0, 0]}
    outputs = [replace(blank, item=item, scores={"quality": mark}) for item in marks for mark in marks[item]]
    assert metrics.item_qualities(outputs) == [0.25, 0]
    means = metrics.means(outputs, [1, 2, 4])
    assert [means[f"pass@{k}"] for k in (1, 2, 4)] == pytest.approx([0.125, 0.25, 0.5])


class Constant(Scorer):
    def __init__(self, quality):
        self.quality = quality

    def score(self, items, outputs):
        return [{"quality": self.quality} for _ in items]


@pytest.mark.parametrize(
    ("quality", "message"),
    [
        (0, "reference does not get full marks"),
        (1, "empty answer gets full marks"),
        (2, "between 0 and 1"),
        (np.nan, "finite"),
    ],
)
def test_a_broken_scorer_is_caught_before_the_search(quality, message):
    async def score(items, outputs):
        return checked_scores(Puzzles(), Constant(quality), items, outputs)

    with pytest.raises(UserError, match=message):
        asyncio.run(check_scorer(Puzzles(), [Item("shuffle AB", "BA")], score))

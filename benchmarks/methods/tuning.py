"""Gives each arm the same number of trials, and picks from its front. Only search items are seen here."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from benchmarks.methods.lab import Lab
from benchmarks.methods.studies import ARMS, SEED
from maskfront.config.spec import read_spec
from maskfront.evaluation.pareto import thinned, undominated
from maskfront.methods import Recipe
from maskfront.records.rows import Trial
from maskfront.search.samplers import SpaceSampler
from maskfront.search.study import RecipeStudy

HALF = 0.5
"""The cost at which parallel decoders are compared, as a share of plain decoding's."""
_DESCENDING = (
    ("tau", "tau_relaxed"),
    ("tau", "tau_low"),
    ("tau_high", "tau_induce"),
    ("tau_high", "tau_low"),
    ("gap_early", "gap_mid", "gap_late"),
)
"""The methods' own ranges keep these in order, and the widened ones would not."""


class Point(NamedTuple):
    recipe: Recipe
    cost: float
    quality: float

    @property
    def losses(self) -> tuple[float, float]:
        return self.cost, -self.quality


def tune(lab: Lab, names: Iterable[str]) -> dict[str, list[Point]]:
    """Each arm's search front, cheapest first. The arms take turns, so that a round fills a batch."""
    info, (baseline,) = lab.model.info, lab.on_search([lab.study.plain(lab.study.length)])
    spaces = {name: ARMS[name].space(lab.study) for name in names}
    spec = read_spec("demo", ["objectives=[latency, quality]", f"seed={SEED}"])
    studies = {
        name: RecipeStudy(spec, space, info, SpaceSampler("tpe", space, info, SEED))
        for name, space in spaces.items()
    }
    tried: dict[str, list[Point]] = {name: [] for name in spaces}
    for trial in range(lab.study.trials):
        proposed = {
            name: _propose(studies[name], tried[name]) if trial else space.near(ARMS[name].start, info)
            for name, space in spaces.items()
        }
        due = {name: recipe for name, recipe in proposed.items() if recipe}
        for name, result in zip(due, lab.on_search(list(due.values())), strict=True):
            point = Point(result.recipe, result.cost(baseline), result.mean("quality"))
            tried[name].append(point)
            figures = {"latency_est_s": point.cost, "quality": point.quality}
            ended = Trial(trial, point.recipe.key, "search", "complete", figures=figures)
            studies[name].start(ended)
            studies[name].tell(ended)
    return {name: _front(points) for name, points in tried.items()}


def around(front: Sequence[Point], cost: float) -> list[Point]:
    """The best point within this cost and the next one beyond it, where they exist."""
    within = sum(point.cost <= cost for point in front)
    return list(front[max(0, within - 1) : within + 1])


def finalists(front: Sequence[Point], most: int) -> list[Point]:
    """The points around half the cost, then those that span the front best."""
    spanning = sorted(thinned([point.losses for point in front], max(2, most)), reverse=True)
    wanted = {point.cost: point for point in [*around(front, HALF), *(front[index] for index in spanning)]}
    return sorted(list(wanted.values())[:most], key=lambda point: point.cost)


def _front(points: Sequence[Point]) -> list[Point]:
    kept = (points[index] for index in undominated([point.losses for point in points]))
    return sorted(kept, key=lambda point: point.cost)


def _propose(study: RecipeStudy, tried: Sequence[Point]) -> Recipe | None:
    keys = {point.recipe.key for point in tried}
    return study.ask(lambda recipe: recipe.key not in keys and _in_order(recipe.as_dict()["rule"]))


def _in_order(rule: Mapping[str, Any]) -> bool:
    rule = rule.get("base", rule)
    pairs = (pair for keys in _DESCENDING for pair in pairwise(keys) if set(pair) <= rule.keys())
    return all(rule[upper] >= rule[lower] for upper, lower in pairs)

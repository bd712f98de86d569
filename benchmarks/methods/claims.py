"""The papers' claims, as differences in held-out quality within the same cost."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from benchmarks.methods.lab import Lab, Result
from benchmarks.methods.studies import SEED
from benchmarks.methods.tuning import HALF, Point, around
from maskfront.methods import Recipe

_RESAMPLES = 2000
_TWO_PASSES_A_TOKEN = 2.0
_NARROW = 8
_GROW_WITH_LENGTH = ("steps", "target_steps", "candidates", "window")

Data = dict[str, Any]


def _base_alone(recipe: Data) -> Data:
    return recipe | {"rule": recipe["rule"]["base"]}


def _narrowed(recipe: Data) -> Data:
    if "window" in recipe["rule"]:
        return recipe | {"rule": recipe["rule"] | {"window": _NARROW}}
    return recipe | {"block": _NARROW}


@dataclass(frozen=True)
class Side:
    arm: str
    change: Callable[[Data], Data] = dict


@dataclass(frozen=True)
class Claim:
    title: str
    method: Side
    rival: Side
    budget: float = HALF
    longest_only: bool = False


CLAIMS = (
    Claim("AXON against its own base rule", Side("axon"), Side("axon", _base_alone)),
    Claim("AXON against threshold", Side("axon"), Side("threshold")),
    Claim("FoCore against CFG", Side("focore"), Side("cfg"), _TWO_PASSES_A_TOKEN),
    Claim("FoCore against no guidance", Side("focore"), Side("quota"), _TWO_PASSES_A_TOKEN),
    Claim("ASRD against WINO", Side("asrd"), Side("wino")),
    Claim("ASRD against Saber", Side("asrd"), Side("saber")),
    Claim("ASRD against threshold", Side("asrd"), Side("threshold")),
    Claim("Hierarchy against threshold", Side("hierarchy"), Side("threshold")),
    Claim("Credit against threshold", Side("credit"), Side("threshold")),
    Claim("TRACELOCK against threshold", Side("tracelock"), Side("threshold")),
    Claim("TRACELOCK against Learn2PD", Side("tracelock"), Side("learn2pd")),
    Claim(
        f"TRACELOCK against Learn2PD, window {_NARROW}",
        Side("tracelock", _narrowed),
        Side("learn2pd", _narrowed),
        longest_only=True,
    ),
)


class Gain(NamedTuple):
    quality: float
    low: float
    high: float
    """The ends of a 95% interval."""
    cost: float
    rival_cost: float


def stretched(recipe: Recipe, length: int) -> Data:
    """A tuned recipe at another length. Learn2PD keeps its block, for its filter can read no wider one."""
    data = recipe.as_dict()
    if length == recipe.length:
        return data
    rule = data["rule"]
    grown = {key: rule[key] * length // recipe.length for key in _GROW_WITH_LENGTH if key in rule}
    block = recipe.length if rule["name"] == "learn2pd" else length
    return data | {"rule": rule | grown, "length": length, "block": block}


def check(lab: Lab, fronts: Mapping[str, Sequence[Point]], length: int) -> dict[str, Gain]:
    """Every claim at one length, with the settings that lie around its budget on the search items."""

    def recipes(side: Side, budget: float) -> list[Recipe]:
        points = around(fronts[side.arm], budget)
        return [Recipe.model_validate(side.change(stretched(point.recipe, length))) for point in points]

    sides = {
        claim: (recipes(claim.method, claim.budget), recipes(claim.rival, claim.budget))
        for claim in CLAIMS
        if length == max(lab.study.tasks) > lab.study.length or not claim.longest_only
    }
    lab.on_holdout([recipe for method, rival in sides.values() for recipe in method + rival])  # One batch.
    return {
        claim.title: gain(lab.on_holdout(method), lab.on_holdout(rival), lab.baseline(length), claim.budget)
        for claim, (method, rival) in sides.items()
    }


def gain(method: Sequence[Result], rival: Sequence[Result], baseline: Result, budget: float) -> Gain:
    """The method's quality minus the rival's, each read off the line between its settings at the budget.

    A point on that line is what choosing between the two settings at random would give. If a side cannot
    get down to the budget, it rises for both. The interval resamples the items, for costs and qualities
    alike. It is Hesterberg's expanded percentile interval, for the plain one is too narrow on few items.
    """
    plain_rows = baseline.column("rows")
    tables = [
        np.array([(result.column("rows"), result.column("quality")) for result in side])
        for side in (method, rival)
    ]

    def read(items: np.ndarray) -> tuple[float, float, float]:
        means = [table[:, :, items].mean(2) / (plain_rows[items].mean(), 1) for table in tables]
        ours, theirs = (points[points[:, 0].argsort()].T for points in means)
        cost = max(budget, ours[0, 0], theirs[0, 0])
        difference = np.interp(cost, *ours) - np.interp(cost, *theirs)
        return float(difference), float(min(cost, ours[0, -1])), float(min(cost, theirs[0, -1]))

    count = len(plain_rows)
    difference, cost, rival_cost = read(np.arange(count))
    resamples = np.random.default_rng(SEED).integers(count, size=(_RESAMPLES, count))
    tail = ndtr(np.sqrt(count / (count - 1)) * stdtrit(count - 1, 0.025))
    low, high = np.quantile([read(items)[0] for items in resamples], [tail, 1 - tail])
    return Gain(difference, float(low), float(high), cost, rival_cost)

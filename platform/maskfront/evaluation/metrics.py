"""Computes a recipe's metrics from its outputs, and names the objectives that a spec may choose."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from maskfront.errors import suggest
from maskfront.evaluation.cost_model import CostModel

if TYPE_CHECKING:
    from maskfront.records.rows import Output


@dataclass(frozen=True)
class Objective:
    estimated: str
    """The metric that stands for it in the search."""
    measured: str
    """The metric that stands for it among the finalists. An estimate never shares a measurement's name."""
    sign: int
    """1 if less is better, -1 if more is."""


COSTS = {
    "latency": Objective("latency_est_s", "latency_s", 1),
    "latency_p95": Objective("latency_p95_est_s", "latency_p95_s", 1),
    "throughput": Objective("throughput_est_rps", "throughput_rps", -1),
    "passes": Objective("passes", "passes", 1),
    "steps": Objective("steps", "steps", 1),
}
UNDER_LOAD = {
    "latency_p99": Objective("", "latency_p99_s", 1),
    "first_token_p95": Objective("", "first_token_p95_s", 1),
    "cost_per_million_tokens": Objective("", "cost_per_million_tokens", 1),
}
"""Only finalists have these, and only with a `load`. They can be constraints."""


def objective(name: str, metrics: Mapping[str, str], repeats: int) -> Objective:
    if name in metrics:
        return Objective(name, name, 1 if metrics[name] == "min" else -1)
    if match := re.fullmatch(r"pass@([1-9]\d*)", name):
        if int(match[1]) > repeats:
            raise ValueError(
                f"{name} needs that many samples of each item. Set `repeats` to {match[1]} or more."
            )
        return Objective(name, name, -1)
    known = COSTS | UNDER_LOAD
    if name not in known:
        raise ValueError(f"unknown figure '{name}'. {suggest(name, [*metrics, *known])}")
    return known[name]


def item_qualities(outputs: Sequence["Output"]) -> list[float]:
    """One for each item, in order. The seeds of an item are not independent, so they are averaged first."""
    return [fmean(samples) for samples in _by_item(outputs)]


def means(outputs: Sequence["Output"], ks: Sequence[int] = ()) -> dict[str, float]:
    """The task's metrics, pass@k for each of `ks`, and the counts."""
    from maskfront.statistics import pass_at_k

    names = dict.fromkeys(name for output in outputs for name in output.scores)
    figures = {name: fmean(output.scores.get(name, 0.0) for output in outputs) for name in names}
    for k in ks:  # A greedy recipe has one sample, and would give it k times.
        figures[f"pass@{k}"] = fmean(
            pass_at_k(samples.count(1.0), len(samples), min(k, len(samples))) for samples in _by_item(outputs)
        )
    return figures | {
        "steps": fmean(output.work.steps for output in outputs),
        "passes": fmean(output.work.passes for output in outputs),
        "token_rows": fmean(output.work.rows for output in outputs),
        "answer_tokens": fmean(output.answer_tokens for output in outputs),
    }


def estimates(
    outputs: Sequence["Output"], alone: CostModel, under_load: CostModel | None
) -> dict[str, float]:
    works = [output.work for output in outputs]
    seconds = alone.estimate(works)
    figures = {"latency_est_s": float(seconds.mean()), "latency_p95_est_s": float(np.quantile(seconds, 0.95))}
    if under_load is not None:
        figures["throughput_est_rps"] = float(1 / under_load.estimate(works).mean())
    return figures


def has_item_losses(name: str) -> bool:
    """Whether a metric follows the mean of something that each item has, and that has a known best value."""
    return name == "quality" or name.startswith("pass@") or (name in COSTS and name != "latency_p95")


def item_losses(
    outputs: Sequence["Output"], names: Sequence[str], alone: CostModel, under_load: CostModel | None
) -> NDArray[np.float64]:
    """[metric, item]. Less is better, and 0 is the best that can be."""
    from maskfront.statistics import pass_at_k

    qualities, works = np.array(_by_item(outputs)), [output.work for output in outputs]
    samples = qualities.shape[1]

    def of(name: str) -> Any:
        if name == "quality":
            return 1 - qualities
        if name.startswith("pass@"):
            k = min(int(name.removeprefix("pass@")), samples)
            return [1 - pass_at_k(int(right), samples, k) for right in (qualities == 1).sum(1)]
        if name in ("passes", "steps"):
            return [getattr(work, name) for work in works]
        return (under_load if name == "throughput" and under_load else alone).estimate(works)

    return np.array([np.reshape(of(name), (len(qualities), -1)).mean(1) for name in names])


def _by_item(outputs: Sequence["Output"]) -> list[list[float]]:
    samples = defaultdict(list)
    for output in outputs:
        samples[output.item].append(output.scores["quality"])
    return list(samples.values())

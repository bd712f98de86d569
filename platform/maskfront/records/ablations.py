"""The curves of a grid: each metric against each parameter, on the search items."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from maskfront.methods.recipe import OPTIONAL_METHODS
from maskfront.records.front import Front
from maskfront.records.rows import Trial

_MOST_CURVES = 8
_METHOD_KEYS = ("rule", *OPTIONAL_METHODS)
_Cell = tuple[dict[str, Any], dict[str, float]]
"""Its values, and its trial's figures."""


@dataclass(frozen=True)
class Curve:
    label: str
    """The other parameters' values. Empty if there is one curve."""
    values: list[Any]
    metrics: dict[str, list[float]]
    """By name, a figure for each value."""


@dataclass(frozen=True)
class Ablation:
    parameter: str
    curves: list[Curve]
    averaged_over: list[str]
    """The parameters that would have made too many curves."""

    @property
    def is_numeric(self) -> bool:
        return all(_is_number(value) for curve in self.curves for value in curve.values)


def ablations(front: Front, trials: Sequence[Trial]) -> list[Ablation]:
    """One for each parameter of the grid but the choice of a method, which tells the curves apart."""
    figures = {trial.trial: trial.figures for trial in trials if trial.status == "complete"}
    cells = [(cell.values, figures[cell.trial]) for cell in front.grid if cell.trial in figures]
    names = dict.fromkeys(name for values, _ in cells for name in values if name not in _METHOD_KEYS)
    metrics = _metric_names(front, [own for _, own in cells])
    return [_ablation(name, [cell for cell in cells if name in cell[0]], metrics) for name in names]


def _metric_names(front: Front, figures: Sequence[dict[str, float]]) -> list[str]:
    """Quality, the estimated latency, and the objectives and constrained metrics that differ from those."""
    asked = dict.fromkeys(("quality", "latency_est_s", *front.objectives, *front.constraints))
    known = (name for name in asked if all(name in own for own in figures))
    return [
        name for name in known if name == "quality" or any(own[name] != own["quality"] for own in figures)
    ]


def _ablation(name: str, cells: list[_Cell], metrics: list[str]) -> Ablation:
    cells = _with_idle_parameters(cells, name)
    keys = dict.fromkeys(key for values, _ in cells for key in values if key != name)
    others = [key for key in keys if len({_text(values[key]) for values, _ in cells if key in values}) > 1]
    others.sort(key=lambda key: key not in _METHOD_KEYS)
    shown = list(others)
    while len(groups := _grouped(cells, shown)) > _MOST_CURVES:
        shown.pop()
    curves = [_curve(label, name, group, metrics) for label, group in groups.items()]
    return Ablation(name, curves, others[len(shown) :])


def _with_idle_parameters(cells: list[_Cell], name: str) -> list[_Cell]:
    """Repeat a cell for each value of the parameters that are idle in it, as at a strength of 0."""
    owner = name.rpartition(".")[0] + "."

    def outside(values: dict[str, Any]) -> str:
        return _text({key: value for key, value in values.items() if not key.startswith(owner)})

    settings: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    for values, _ in cells:
        settings[outside(values)][_text(_without(values, name))] = _without(values, name)
    found = []
    for values, figures in cells:
        own = _without(values, name).items()
        fuller = [
            one for one in settings[outside(values)].values() if len(one) > len(own) and own <= one.items()
        ]
        found += [(one | values, figures) for one in fuller or [{}]]
    return found


def _without(values: dict[str, Any], name: str) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key != name}


def _grouped(cells: list[_Cell], keys: list[str]) -> dict[str, list[_Cell]]:
    groups = defaultdict(list)
    for cell in cells:
        words = (f"{key.rpartition('.')[2]} {_text(cell[0][key])}" for key in keys if key in cell[0])
        groups[", ".join(words)].append(cell)
    return groups


def _curve(label: str, name: str, cells: list[_Cell], metrics: list[str]) -> Curve:
    """A mean is over the settings that ran with every value, if any did, so that a gap is no effect."""
    by_value: dict[Any, dict[str, dict[str, float]]] = defaultdict(dict)
    for values, figures in cells:
        value = values[name] if _is_number(values[name]) else _text(values[name])
        by_value[value][json.dumps(_without(values, name), sort_keys=True)] = figures
    shared = set.intersection(*map(set, by_value.values()))
    ordered = sorted(by_value) if all(map(_is_number, by_value)) else list(by_value)
    means = {
        metric: [fmean(by_value[x][setting][metric] for setting in shared or by_value[x]) for x in ordered]
        for metric in metrics
    }
    return Curve(label, ordered, means)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)

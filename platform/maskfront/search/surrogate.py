"""Gaussian processes over recipes, which share what they learn of a setting among all rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from maskfront.methods import Range
from maskfront.search.parameters import Parameter
from maskfront.statistics.scores import Floats

Values = Sequence[tuple[Parameter, Any]]


@dataclass(frozen=True, eq=False)
class Features:
    """A recipe as numbers from -0.5 to 0.5, by column."""

    rule: str
    own: dict[int, float]
    """The rule's parameters."""
    shared: dict[int, float]
    """Those that any rule can have, such as the block, the cache and the guidance."""


class Encoder:
    """Gives a number its place in its domain, and each other choice a column of its own."""

    def __init__(self) -> None:
        self._columns: dict[tuple[bool, str], dict[str, int]] = {}

    def __call__(self, rule: str, values: Values) -> Features:
        features = Features(rule, {}, {})
        for parameter, value in values:
            if parameter.name != "rule":
                is_own, (name, number) = parameter.path[0] == "rule", _encoded(parameter, value)
                columns = self._columns.setdefault((is_own, rule * is_own), {})
                (features.own if is_own else features.shared)[columns.setdefault(name, len(columns))] = number
        return features


def _encoded(parameter: Parameter, value: Any) -> tuple[str, float]:
    domain = parameter.domain
    if isinstance(domain, Range):
        return parameter.name, parameter.fraction_of(value, domain) - 0.5
    if all(isinstance(one, int | float) for one in domain.values):
        return parameter.name, sorted(domain.values).index(value) / (len(domain.values) - 1) - 0.5
    return f"{parameter.name}={value!r}", 0.5


def kernel(seen: Sequence[Features], others: Sequence[Features]) -> tuple[Floats, Floats]:
    """The covariance of each of `seen` with each of `seen` and `others`, and each one's own variance.

    It sums an effect of each shared setting, one of each rule, a trend in each of a rule's parameters, and
    smooth departures from those.
    """
    every, count = [*seen, *others], len(seen)
    rules = np.unique([one.rule for one in every], return_inverse=True)[1]
    own, shared = _dense([one.own for one in every]), _dense([one.shared for one in every])
    own_dot, shared_dot = own[:count] @ own.T, shared[:count] @ shared.T
    own_norm, shared_norm = np.square(own).sum(1), np.square(shared).sum(1)
    own_near = np.exp(2 * (2 * own_dot - own_norm[:count, None] - own_norm))
    shared_near = np.exp(2 * shared_dot - shared_norm[:count, None] - shared_norm)
    within = 0.3 + own_dot + 0.3 * own_near * shared_near
    covariance = 0.5 + 2 * shared_dot + 0.1 * shared_near + (rules[:count, None] == rules) * within
    return covariance, 1.2 + 2 * shared_norm + own_norm


def _dense(rows: Sequence[dict[int, float]]) -> Floats:
    columns = [column for row in rows for column in row]
    matrix = np.zeros((len(rows), 1 + max(columns, default=0)))
    lines = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    matrix[lines, columns] = [number for row in rows for number in row.values()]
    return matrix


class Belief(NamedTuple):
    mean: Floats
    spread: Floats


def predict(covariance: Floats, variance: Floats, targets: Floats, noise: Floats, scale: float) -> Belief:
    """For all the recipes of `kernel`, from the noisy targets of those seen. `scale` is a usual effect."""
    count, centre = len(targets), targets.mean()
    lower = cholesky(covariance[:, :count] + np.diag(noise / scale**2), lower=True, check_finite=False)
    solved = solve_triangular(lower, np.c_[covariance, targets - centre], lower=True, check_finite=False)
    left = np.maximum(variance - np.square(solved[:, :-1]).sum(0), 1e-6)
    return Belief(centre + solved[:, -1] @ solved[:, :-1], scale * np.sqrt(left))

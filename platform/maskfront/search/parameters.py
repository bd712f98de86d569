"""The ways to answer a space's questions: from Optuna, at random, or from a recipe that is already known.

Every range is asked of Optuna as a fraction of the way from low to high. A range may depend on an earlier
answer, and a fraction keeps its distribution the same in every trial, as multivariate TPE needs.
"""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from maskfront.methods import Choice, Range

if TYPE_CHECKING:
    import optuna

_DIGITS = 3
_SCALES: dict[str, tuple[Callable[[float], float], Callable[[float], float]]] = {
    "linear": (float, float),
    "log": (math.log, math.exp),
    "logit": (lambda p: math.log(p / (1 - p)), lambda x: 1 / (1 + math.exp(-x))),
}


@dataclass(frozen=True)
class Parameter:
    name: str
    """Unique in the space, so it holds the names of the methods above it."""
    path: tuple[str, ...]
    """Where the answer stands in a recipe's data."""
    domain: Range | Choice
    default: Any
    integer: bool = False

    def at(self, fraction: float) -> Any:
        """The value this far through the domain, rounded so that a person can copy it."""
        domain = self.domain
        if isinstance(domain, Choice):
            return domain.values[min(int(fraction * len(domain.values)), len(domain.values) - 1)]
        low, high = self._ends(domain)
        value = _SCALES[domain.scale][1](low + fraction * (high - low))
        if self.integer:
            return min(max(round(value), math.ceil(domain.low)), math.floor(domain.high))
        step = min(
            abs(value) or 1,
            (domain.high - domain.low) * 10 or 1,
            1 - value if domain.scale == "logit" else math.inf,
        )
        return self.nearest(round(value, _DIGITS - 1 - math.floor(math.log10(step))))

    def fraction_of(self, value: float, domain: Range) -> float:
        low, high = self._ends(domain)
        return min(max((_SCALES[domain.scale][0](value) - low) / ((high - low) or 1), 0), 1)

    def admits(self, value: Any) -> bool:
        if isinstance(self.domain, Choice):
            return value in self.domain.values
        return isinstance(value, int | float) and self.domain.low <= value <= self.domain.high

    def nearest(self, value: Any) -> Any:
        if self.admits(value):
            return value
        is_number = isinstance(value, int | float)
        if isinstance(self.domain, Range):
            clipped = min(max(value, self.domain.low), self.domain.high) if is_number else self.domain.high
            return int(clipped) if self.integer else clipped
        numbers = [one for one in self.domain.values if isinstance(one, int | float)]
        return (
            min(numbers, key=lambda one: abs(one - value)) if is_number and numbers else self.domain.values[0]
        )

    def labels(self, domain: Choice) -> tuple[str, list[str]]:
        """Optuna's name and options for a choice. It lets no name change its options, so they are in it."""
        options = [json.dumps(value) for value in domain.values]
        return f"{self.name} of {','.join(options)}", options

    def gene(self, value: Any) -> "tuple[str, Any, optuna.distributions.BaseDistribution]":
        """An answer as Optuna records it: the name, the value and its distribution."""
        from optuna.distributions import CategoricalDistribution, FloatDistribution

        if isinstance(self.domain, Range):
            return self.name, self.fraction_of(value, self.domain), FloatDistribution(0, 1)
        name, options = self.labels(self.domain)
        return name, options[self.domain.values.index(value)], CategoricalDistribution(options)

    def _ends(self, domain: Range) -> tuple[float, float]:
        slack = 0.499 * self.integer  # So that the two end values are as likely as their neighbours.
        forward = _SCALES[domain.scale][0]
        return forward(domain.low - slack), forward(domain.high + slack)


SuggestFn = Callable[[Parameter], Any]


def from_optuna(trial: "optuna.Trial") -> SuggestFn:
    def pick(question: Parameter) -> Any:
        if isinstance(question.domain, Range):
            return question.at(trial.suggest_float(question.name, 0, 1))
        name, options = question.labels(question.domain)
        return question.domain.values[options.index(str(trial.suggest_categorical(name, options)))]

    return pick


def lookup(recipe: Mapping[str, Any], question: Parameter) -> Any:
    node: Any = recipe
    for key in question.path:
        if not (isinstance(node, Mapping) and key in node):
            return question.default
        node = node[key]
    return node


def nearest_to(recipe: Mapping[str, Any]) -> SuggestFn:
    """As close to a partial recipe as the space allows, with the defaults for what it leaves out."""
    return lambda question: question.nearest(lookup(recipe, question))

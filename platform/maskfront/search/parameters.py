"""A parameter of the search space, and the functions that suggest a value for one."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from maskfront.methods import Choice, Range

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
    """Where its value stands in a recipe's data."""
    domain: Range | Choice
    default: Any
    integer: bool = False
    all_choices: tuple[Any, ...] = ()
    """Where earlier values have ruled some choices out, those that the spec lists."""

    def at(self, fraction: float) -> Any:
        """The value this far through the domain, rounded so that a person can copy it."""
        domain = self.domain
        if isinstance(domain, Choice):
            return domain.values[min(int(fraction * len(domain.values)), len(domain.values) - 1)]
        low, high = self._ends(domain)
        return self.rounded(_SCALES[domain.scale][1](low + fraction * (high - low)), domain)

    def rounded(self, value: float, domain: Range) -> Any:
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

    def _ends(self, domain: Range) -> tuple[float, float]:
        slack = 0.499 * self.integer  # So that the two end values are as likely as their neighbours.
        forward = _SCALES[domain.scale][0]
        return forward(domain.low - slack), forward(domain.high + slack)


SuggestFn = Callable[[Parameter], Any]


def lookup(recipe: Mapping[str, Any], parameter: Parameter) -> Any:
    node: Any = recipe
    for key in parameter.path:
        if not (isinstance(node, Mapping) and key in node):
            return parameter.default
        node = node[key]
    return node


def nearest_to(recipe: Mapping[str, Any]) -> SuggestFn:
    """As close to a partial recipe as the space allows, with the defaults for what it leaves out."""
    return lambda parameter: parameter.nearest(lookup(recipe, parameter))

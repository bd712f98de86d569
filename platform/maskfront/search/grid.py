"""Lists every combination of a space's values, for `sampler: grid`."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from maskfront.backbones.info import BackboneInfo
from maskfront.errors import UserError
from maskfront.methods import Choice, Range, Recipe
from maskfront.search.distributions import Entries
from maskfront.search.parameters import Parameter
from maskfront.search.space import InvalidRecipe, Space

MOST_CELLS = 5000


class Cell(NamedTuple):
    values: dict[str, Any]
    """By name, the parameters that had a choice."""
    recipe: Recipe
    """Several cells may share one, as a strength of 0 makes the other parameters idle."""


def cells(space: Space, backbone: BackboneInfo) -> list[Cell]:
    """The combinations that can run. A parameter without effect adds none."""
    found, unexplored, tried = list[Cell](), [list[int]()], 0
    while unexplored:
        tried += 1
        if tried + len(unexplored) > MOST_CELLS + 1:
            raise UserError(
                f"space: the grid has over {MOST_CELLS:,} cells. List fewer values, or sample it."
            )
        walk = _Walk(unexplored.pop())
        with suppress(InvalidRecipe):
            found.append(Cell(walk.values, space.draw(walk.suggest, backbone)))
        unexplored += reversed(walk.branches)
    for key, name in space.unused_by(cell.recipe for cell in found):
        raise UserError(
            f"space.{key}.{name}: it acts in no cell of the grid, where its parameters keep their "
            "defaults. List values that switch it on, with settings that it can run with."
        )
    return found


def ranges(domains: Mapping[str, Range | Choice | Entries]) -> Iterator[tuple[str, ...]]:
    """The paths of the ranges that have no `step`."""
    for key, domain in domains.items():
        if isinstance(domain, Range) and domain.low < domain.high:
            yield (key,)
        elif isinstance(domain, Entries):
            yield from ((key, name, *path) for name, own in domain.by_name.items() for path in ranges(own))


class _Walk:
    """Takes the given choices, and from there the first of each. It notes the others as `branches`."""

    def __init__(self, choices: list[int]) -> None:
        self._choices, self._taken = choices, 0
        self.values: dict[str, Any] = {}
        self.branches: list[list[int]] = []

    def suggest(self, parameter: Parameter) -> Any:
        assert isinstance(parameter.domain, Choice), "the spec refuses a range without a step"
        options = parameter.domain.values
        if self._taken == len(self._choices):
            self.branches[:0] = [[*self._choices, index] for index in range(1, len(options))]
            self._choices.append(0)
        self.values[parameter.name] = value = options[self._choices[self._taken]]
        self._taken += 1
        return value

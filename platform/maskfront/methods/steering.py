"""The base class of steering, which decides what is written by adding to the residual stream."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

import pydantic

from maskfront import plugins
from maskfront.config.settings import NearbyPath, named
from maskfront.methods.canvas import Canvas
from maskfront.methods.look import Nudge
from maskfront.methods.method import Method, method_class
from maskfront.methods.parameters import parameter
from maskfront.methods.part import Part


def _as_sorted_names(value: Any) -> Any:
    """YAML reads a class called 1 or true as no text, and the order of the attributes means nothing."""
    if not isinstance(value, Mapping):
        raise ValueError("should map each attribute to its target, such as {sentiment: positive}.")
    return {
        str(name): str(target).lower() if isinstance(target, int) else target
        for name, target in sorted(value.items(), key=lambda pair: str(pair[0]))
    }


Targets = Annotated[dict[str, str], pydantic.BeforeValidator(_as_sorted_names)]


@dataclass(frozen=True)
class Timetable:
    """When an attribute forms and when it is pushed, over equal bins of progress from 0 to 1."""

    commitment: Sequence[float]
    """The share of the attribute that forms in each bin."""
    schedule: Sequence[float]
    """The weight of the push in each bin."""


class Steering(Method):
    """It edits every pass of a step, whichever rule or guidance asked for it, so it combines with both."""

    group = "steering"

    attributes: Targets = parameter({}, "the class to steer each attribute to; in a sweep, the task's")
    part: NearbyPath | None = parameter(
        None, "a fitted part's file; by default the one fitted for this backbone, or shipped with it"
    )

    @property
    def idle(self) -> bool:
        """True if these parameters leave the passes as they are."""
        return False

    def aimed(self, targets: Mapping[str, str]) -> Self:
        """A copy that steers to these targets."""
        return self.model_copy(update={"attributes": _as_sorted_names(targets)})

    def objection(self, part: Part) -> str | None:
        """Why these parameters cannot work with this part, if they cannot."""
        return None

    def timetables(self, part: Part) -> Mapping[str, Timetable]:
        """One for each steered attribute, for the report."""
        return {}

    def nudge(self, canvas: Canvas) -> Nudge | None:
        """What to add in this step's passes. What was learnt is in `canvas.steering_part`."""
        raise NotImplementedError


def unnamed_as_default(value: Any) -> Any:
    """`{attributes: ..., strength: ...}` without a name means the default method."""
    if isinstance(value, Mapping) and "name" not in value:
        return {"name": plugins.name_of("steering", plugins.load("defaults", "steering")), **value}
    return value


def _build(value: Any) -> Any:
    if isinstance(value, Method):
        return value
    name, settings = named(unnamed_as_default(value))
    return method_class("steering", name).model_validate(settings)


AnySteering = Annotated[Steering, pydantic.BeforeValidator(_build)]

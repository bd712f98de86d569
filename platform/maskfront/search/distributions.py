"""Reads the `space` of a spec: a scalar is fixed, a list is a choice, and `{low, high}` is a range."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self, get_args, get_origin

import pydantic
from pydantic.fields import FieldInfo

from maskfront import plugins
from maskfront.config.settings import SettingError, Settings, named
from maskfront.config.validation import blaming
from maskfront.errors import suggest
from maskfront.methods import Choice, Method, Range, Rule
from maskfront.methods.method import method_class
from maskfront.methods.parameters import Declaration
from maskfront.methods.steering import unnamed_as_default

NONE = "none"
_MOST_STEPS = 1000


@dataclass(frozen=True)
class Entries:
    """A choice among methods. For each, the domains that the user gave; the rest are the method's own."""

    group: plugins.Group
    by_name: Mapping[str, Mapping[str, "Range | Choice | Entries"]]


class _Range(Settings):
    low: float
    high: float
    log: bool = False
    step: float | None = pydantic.Field(None, gt=0)
    """Makes it the list of its values. On a log scale it is a factor."""

    @pydantic.model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if self.low > self.high:
            raise ValueError(
                f"the range is empty: low ({self.low:g}) is above high ({self.high:g}). Swap them."
            )
        if self.log and self.low <= 0:
            raise ValueError("a range on a log scale must start above 0. Raise `low`.")
        if self.log and self.step and self.step <= 1:
            raise ValueError("on a log scale `step` is a factor. Give more than 1.")
        return self

    def values(self, step: float) -> list[float]:
        """From `low` to `high`, both included."""
        steps = math.log(self.high / self.low, step) if self.log else (self.high - self.low) / step
        if not steps < _MOST_STEPS:
            raise ValueError(f"this `step` makes over {_MOST_STEPS:,} values. Raise it.")

        def at(index: int) -> float:
            return float(f"{self.low * step**index if self.log else self.low + step * index:.12g}")

        if not math.isclose(steps, round(steps), abs_tol=1e-6):
            raise ValueError(
                f"steps of {step:g} from {self.low:g} miss {self.high:g}. "
                f"Set `high` to {at(math.floor(steps)):g} or {at(math.ceil(steps)):g}."
            )
        return [at(index) for index in range(round(steps) + 1)]


def is_integer(field: FieldInfo) -> bool:
    return int in (field.annotation, *get_args(field.annotation))


def read_values(field: FieldInfo, given: Any) -> Range | Choice:
    """The domain of one parameter, each of whose values or ends the parameter must accept."""
    rules = [rule for rule in field.metadata if not isinstance(rule, Declaration)]
    kind: Any = Annotated[field.annotation, pydantic.Field(), *rules]
    accept = pydantic.TypeAdapter(kind).validate_python
    if isinstance(given, Mapping) and get_origin(field.annotation) is not dict:
        span = _Range.model_validate(given)
        if not {int, float} & {field.annotation, *get_args(field.annotation)}:
            raise ValueError("this is not a number, so it has no range. Give a value or a list.")
        if span.step:
            return Choice(*map(accept, span.values(span.step)))
        return Range(accept(span.low), accept(span.high), "log" if span.log else "linear")
    values = given if isinstance(given, list) else [given]
    if not values:
        raise ValueError("the list of choices is empty. Give at least one.")
    for value in values:
        if value != value or (
            isinstance(value, bool) and bool not in (field.annotation, *get_args(field.annotation))
        ):
            raise ValueError(f"{value} makes no sense here. Give a value.")
    return Choice(*map(accept, values))


def read_entries(group: plugins.Group, given: Any) -> Entries:
    """`{name: {parameter: domain}}`, a list of names, one name, one `{name: ...}`, or `all`."""
    if given == "all":
        given = [NONE] * (group != "rules") + plugins.names(group)
    if group == "steering":
        given = [*map(_with_name, given)] if isinstance(given, list) else _with_name(given)
    if isinstance(given, Mapping) and "name" not in given:
        listed = [((name,), str(name), entry) for name, entry in given.items()]
    elif isinstance(given, list):
        listed = [((index,), *named(NONE if one is None else one)) for index, one in enumerate(given)]
    else:
        listed = [((), *named(NONE if given is None else given))]
    if not listed:
        raise ValueError(f"no {group.removesuffix('s')} is listed. Give at least one.")
    by_name: dict[str, Mapping[str, Range | Choice | Entries]] = {}
    for path, name, entry in listed:
        with blaming(*path):
            if name in by_name:
                raise ValueError(f"'{name}' is listed twice. Give it once, with a list of values.")
            is_none = group != "rules" and name == NONE
            by_name[name] = {} if is_none else _read_entry(method_class(group, name), entry or {})
    return Entries(group, by_name)


def _with_name(steering: Any) -> Any:
    """A mapping of parameters, and not of methods, is an entry of the default method."""
    parameters = plugins.load("defaults", "steering").model_fields
    is_entry = isinstance(steering, Mapping) and not parameters.keys().isdisjoint(steering)
    return unnamed_as_default(steering) if is_entry else steering


def takes_a_rule(field: FieldInfo) -> bool:
    return isinstance(field.annotation, type) and issubclass(field.annotation, Rule)


def _read_entry(kind: type[Method], entry: Any) -> dict[str, Range | Choice | Entries]:
    if not isinstance(entry, Mapping):
        raise ValueError("should be a mapping of parameters, or {} to search the method's own ranges.")
    domains: dict[str, Range | Choice | Entries] = {}
    for key, given in {**kind.implied(entry), **entry}.items():
        if (field := kind.model_fields.get(key)) is None:
            raise SettingError(f"unknown key '{key}'. {suggest(key, kind.model_fields)}", key)
        with blaming(key):
            domains[key] = read_entries("rules", given) if takes_a_rule(field) else read_values(field, given)
    return domains

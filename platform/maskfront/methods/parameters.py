"""A method declares each parameter once: default, meaning, valid values, and the range to search."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import pydantic
from pydantic.fields import FieldInfo

Chosen = Mapping[str, Any]
"""The recipe's `length`, `block` and `temperature`, and the method's parameters declared further up."""


@dataclass(frozen=True)
class Range:
    """Whole numbers for an `int` parameter, else real ones. `logit` spreads values that crowd towards 1."""

    low: float
    high: float
    scale: Literal["linear", "log", "logit"] = "linear"


@dataclass(frozen=True, init=False)
class Choice:
    values: tuple[Any, ...]

    def __init__(self, *values: Any) -> None:
        distinct = (value for index, value in enumerate(values) if value not in values[:index])
        object.__setattr__(self, "values", tuple(distinct))


@dataclass(frozen=True, init=False)
class Methods:
    """A choice among rules by name, each searched over its own parameters."""

    names: tuple[str, ...]

    def __init__(self, *names: str) -> None:
        object.__setattr__(self, "names", names)


Domain = Range | Choice | Methods


@dataclass(frozen=True)
class Declaration:
    search: Domain | Callable[[Chosen], Domain] | None = None
    when: Callable[[Chosen], bool] | None = None
    family_defaults: Mapping[str, Any] = field(default_factory=dict)
    legacy_default: Any = None
    legacy_only: bool = False

    def domain(self, chosen: Chosen) -> Domain | None:
        return self.search(chosen) if callable(self.search) else self.search

    def has_effect(self, chosen: Chosen) -> bool:
        return self.when is None or self.when(chosen)


def parameter(
    default: Any,
    meaning: str,
    *,
    search: Domain | Callable[[Chosen], Domain] | None = None,
    when: Callable[[Chosen], bool] | None = None,
    family_defaults: Mapping[str, Any] | None = None,
    legacy_default: Any = None,
    legacy_only: bool = False,
    **constraints: Any,
) -> Any:
    """Declare a parameter of a method.

    Args:
        search: What a sweep tries unless its spec says otherwise. Without it, the default stays.
        when: Whether the parameter has any effect, given what is chosen so far. Where it has none, it is
            neither searched nor recorded.
        family_defaults: Other defaults by backbone family, such as `{"dream": 0.8}`.
        legacy_default: Of a method that was corrected after a release, the default in its legacy form.
        legacy_only: The corrected form lacks this parameter, whose default must be None. Giving it selects
            the legacy form, so every stored recipe, which spells all its parameters out, decodes as it did.
        constraints: Pydantic's, such as `ge=0`.
    """
    info = pydantic.Field(default, description=meaning, **constraints)
    info.metadata.append(Declaration(search, when, family_defaults or {}, legacy_default, legacy_only))
    return info


def declaration(info: FieldInfo) -> Declaration:
    return next((item for item in info.metadata if isinstance(item, Declaration)), Declaration())

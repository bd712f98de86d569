"""The base classes of rules and guidance."""

from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pydantic
from numpy.typing import NDArray

from maskfront import plugins
from maskfront.backbones.info import Paradigm
from maskfront.config.settings import NearbyPath, SettingError, Settings, named
from maskfront.methods.canvas import Canvas
from maskfront.methods.files import module_form
from maskfront.methods.look import Look, Positions, Readout
from maskfront.methods.parameters import Chosen, declaration, parameter
from maskfront.methods.part import Part

EDITION = 2
"""Of the built-in methods and the default space. Release 0.1.0 had the first. A folder keeps its own."""
Reach = Literal["block", "later", "everywhere"]
MASKING: tuple[Paradigm, ...] = ("masked", "block", "hybrid")
"""The paradigms whose models fill in masks."""
_NOWHERE: Positions = np.empty(0, np.int64)


@dataclass(frozen=True)
class Needs:
    """What a method asks of the rest of the recipe. An impossible combination is known before it runs."""

    reach: Reach = "block"
    """Where it reads or changes tokens. `later` blocks rule out the dual cache, `everywhere` any cache."""
    internals: bool = False
    """It reads attention or hidden states, or edits the pass."""
    unshifted: bool = False
    """It has no meaning where row i - 1 predicts position i."""
    blocks: bool = True
    """False if it always works on the whole length."""
    randomness: bool = False
    """It draws from `canvas.rng`, so a sweep with `repeats` runs it on each seed even at temperature 0."""
    shared: str | None = None
    """Something that the guidance must offer in `canvas.shared`."""
    part: str | None = None
    """The kind of fitted part that it reads from `canvas.part`, or steering from `canvas.steering_part`."""
    paradigms: tuple[Paradigm, ...] | None = None
    """The kinds of model that it is defined for. On a block model it must keep to `canvas.view`.

    By default those that fill in masks if it keeps to the block, and else `masked` alone.
    """
    rewrites: bool = False
    """It commits at visible positions too, which replaces their tokens. Its holds then outlast the masks."""
    unguided: bool = False
    """It combines with no guidance and no steering."""

    def runs_on(self, paradigm: Paradigm) -> bool:
        keeps_to_the_block = self.reach == "block" and self.blocks
        return paradigm in (self.paradigms or (MASKING if keeps_to_the_block else ("masked",)))


@dataclass(frozen=True)
class Move:
    """A step's decision. If it commits nothing, the engine commits the most confident position of M."""

    commit: Positions = field(default_factory=lambda: _NOWHERE)
    """Masked positions that get their proposal."""
    revoke: Positions = field(default_factory=lambda: _NOWHERE)
    """Positions that are masked again, after the commits."""
    hold: bool = False
    """Take no fallback, and stay in this block even if it is full. For rules that follow a clock."""
    cut: int | None = None
    """End the text here: everything from this position on is dropped from the canvas."""
    next_block: int | None = None
    """On a `hybrid` model, open the next block at this position, which may lie within the present one."""
    tokens: NDArray[np.int64] | None = None
    """What to write at `commit`, in place of the proposals of the step's first look."""


Looks = Generator[Look, Readout, Readout]


class Method(Settings):
    """Fields are parameters. Private attributes are state, of which each decode gets its own copy."""

    model_config = pydantic.ConfigDict(allow_inf_nan=True)
    group: ClassVar[plugins.Group]
    mechanisms: ClassVar[tuple[str, ...]] = ()
    """What it counts with `canvas.count`. A sweep warns of any that never acts."""

    @property
    def name(self) -> str:
        return plugins.name_of(self.group, type(self))

    @property
    def needs(self) -> Needs:
        return Needs()

    @property
    def expected_mechanisms(self) -> tuple[str, ...]:
        """The mechanisms that these parameters leave switched on."""
        return self.mechanisms

    @property
    def is_legacy(self) -> bool:
        """Whether it runs as it did before it was corrected."""
        return self.selects_legacy(key for key, value in self if value is not None)

    @classmethod
    def selects_legacy(cls, keys: Iterable[str]) -> bool:
        return any(declaration(cls.model_fields[key]).legacy_only for key in keys if key in cls.model_fields)

    @classmethod
    def legacy_defaults(cls) -> dict[str, Any]:
        """Empty unless the method has been corrected."""
        defaults = {key: declaration(info).legacy_default for key, info in cls.model_fields.items()}
        return {key: value for key, value in defaults.items() if value is not None}

    def as_legacy(self) -> Self:
        """This method as it ran before it was corrected, with the parameters that were given."""
        if not (defaults := self.legacy_defaults()):
            return self
        given = {key: value for key, value in self if key in self.model_fields_set and value is not None}
        return self.model_copy(update=defaults | given)

    def legacy_note(self, part: Part | None) -> str | None:
        """What to tell a user if it runs in a form that has since been corrected."""
        if not self.is_legacy:
            return None
        keys = " and ".join(f"`{key}`" for key in self.legacy_defaults() if self.selects_legacy([key]))
        return (
            f"{self.name} decodes as in release 0.1.0, which differs from its paper. For the corrected form, "
            f"leave out {keys}, and sweep in a new folder."
        )

    @classmethod
    def implied(cls, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """Settings that follow from the keys a user gave, in a recipe or a search space alike."""
        return {}

    def start(self, canvas: Canvas) -> None:
        """Set up the state for one decode."""

    def begin(self, canvas: Canvas) -> Self:
        """A started copy, for one decode."""
        copy = self.model_copy(deep=bool(self.__private_attributes__))
        copy.start(canvas)
        return copy

    def resolved(self, family: str, context: Chosen) -> Self:
        """A copy with the family's defaults, in which parameters without effect are back at their default."""
        values: dict[str, Any] = {}
        for key, info in type(self).model_fields.items():
            declared = declaration(info)
            if declared.has_effect({**context, **values}):
                value = getattr(self, key)
                value = value if key in self.model_fields_set else declared.family_defaults.get(family, value)
                values[key] = value.resolved(family, context) if isinstance(value, Method) else value
            else:
                values[key] = info.get_default(call_default_factory=True)
        return self.model_copy(update=values)

    def as_dict(self, context: Chosen) -> dict[str, Any]:
        """The name and every parameter that has a value and an effect, ready for JSON."""
        chosen, out = {**context, **dict(self)}, dict[str, Any](name=self.name)
        for key, info in type(self).model_fields.items():
            value = chosen[key]
            if (value is not None or info.default is not None) and declaration(info).has_effect(chosen):
                out[key] = value.as_dict(context) if isinstance(value, Method) else value
        return out

    @pydantic.model_validator(mode="before")
    @classmethod
    def _add_implied(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        for key, value in data.items():
            if isinstance(value, float) and np.isnan(value):
                raise SettingError("should be a number, not NaN.", key)
        given = {key: value for key, value in data.items() if value is not None}
        if cls.selects_legacy(given):
            data = {**data, **cls.legacy_defaults(), **given}
        return {**cls.implied(data), **data}


class Rule(Method):
    """Decides at each step which positions to commit or revoke.

    >>> class LeftToRight(Rule):
    ...     def step(self, canvas, seen):
    ...         return Move(canvas.masked[:1])
    """

    group = "rules"
    search_priority: ClassVar[int] = 0
    """A search over all rules tries those with a higher one first."""
    edition: ClassVar[int] = 1
    """A search over all rules leaves this one out of a folder that was begun with an earlier `EDITION`."""

    def look(self, canvas: Canvas) -> Look:
        """What to feed and what to read in this step. The guidance may add to it."""
        return Look(canvas.masked)

    def step(self, canvas: Canvas, seen: Readout) -> Move | Generator[Look, Readout, Move]:
        """Decide. A rule that needs more passes is a generator: it yields a look and is sent the readout."""
        raise NotImplementedError

    def settled(self, canvas: Canvas) -> int:
        """No visible token before this position will change again. A rule that revokes must say so."""
        return canvas.end

    def pins(self, canvas: Canvas) -> Mapping[int, int]:
        """Tokens to write before the first step, by position."""
        return {}

    def trace(self, canvas: Canvas) -> Mapping[str, NDArray[Any]]:
        """Arrays to hand back with the finished decode. Fitters collect their training data this way."""
        return {}

    def objection(self, length: int, block: int, part: Part | None) -> str | None:
        """Why these parameters cannot work on this canvas or with this part, if they cannot."""
        return None


class FittedRule(Rule):
    """A rule whose `needs.part` names a fitter. It reads what was learnt from `canvas.part`."""

    part: NearbyPath | None = parameter(
        None, "a fitted part's file; by default the one fitted for this backbone, or shipped with it"
    )


class Guidance(Method):
    """Stands between the rule and the model, and may turn one look into several."""

    group = "guidance"
    offers: ClassVar[tuple[str, ...]] = ()
    """The names that it keeps up to date in `canvas.shared`."""

    @property
    def idle(self) -> bool:
        """True if these parameters leave the logits as they are."""
        return False

    def guide(self, canvas: Canvas, look: Look) -> Looks:
        """Yield looks, be sent their readouts, and return the one that the rule is to see."""
        raise NotImplementedError


class Suffix(Method):
    """Chooses which masks after the current block are fed. The others are left out of the block's passes."""

    group = "suffix"

    @property
    def needs(self) -> Needs:
        return Needs(randomness=True, paradigms=("masked",))

    def keep(self, count: int, rng: np.random.Generator) -> NDArray[np.bool_]:
        """For each of the `count` positions after a block that has just opened, whether it is fed."""
        raise NotImplementedError


def method_class(group: plugins.Group, name: str) -> type[Method]:
    base = next(kind for kind in Method.__subclasses__() if getattr(kind, "group", None) == group)
    return plugins.subclass(group, name, base)


def _built(group: plugins.Group) -> pydantic.BeforeValidator:
    def build(value: Any) -> Any:
        if isinstance(value, Method):
            return value
        name, settings = named(value)
        return method_class(group, module_form(name)).model_validate(settings)

    return pydantic.BeforeValidator(build)


AnyRule = Annotated[Rule, _built("rules")]
"""The type of a field that takes a rule as a name, as `{name: ..., ...}` or as an instance."""
AnyGuidance = Annotated[Guidance, _built("guidance")]
AnySuffix = Annotated[Suffix, _built("suffix")]

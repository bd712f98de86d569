"""All that decides how a prompt is decoded, and whether its parts can work together."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

import pydantic

from maskfront import plugins
from maskfront.backbones.description import Description
from maskfront.backbones.info import BackboneInfo, Paradigm
from maskfront.config.settings import Document, Settings, parse_yaml, read_yaml
from maskfront.errors import UserError
from maskfront.methods.method import MASKING, AnyGuidance, AnyRule, AnySuffix, Method, Reach
from maskfront.methods.parameters import Chosen
from maskfront.methods.part import Part
from maskfront.methods.steering import AnySteering

MAX_GUESSES = 15
Cache = Literal["none", "prefix", "dual"]
CACHES: dict[Reach, tuple[Cache, ...]] = {
    "block": ("none", "prefix", "dual"),
    "later": ("none", "prefix"),
    "everywhere": ("none",),
}
_WAYS: dict[Paradigm, str] = {
    "masked": "sees its whole canvas in every pass",
    "block": "sees one block at a time, and cannot predict the next token causally",
    "hybrid": "sees one block at a time",
    "uniform": "has no mask token, and denoises random tokens",
    "autoregressive": "has no mask token, and writes one token a pass",
}

OPTIONAL_METHODS = ("guidance", "steering", "suffix")
"""The keys of a recipe that may hold a method beside its rule."""


class Recipe(Settings):
    rule: AnyRule = pydantic.Field(default_factory=lambda: plugins.load("defaults", "rule")())
    guidance: AnyGuidance | None = None
    steering: AnySteering | None = None
    length: int = pydantic.Field(128, ge=1)
    block: int | None = pydantic.Field(None, ge=1)
    """By default the whole length, or a block model's own size."""
    cache: Cache = "none"
    temperature: float = pydantic.Field(0.0, ge=0)
    top_p: float = pydantic.Field(1.0, gt=0, le=1)
    """Sample among the likeliest tokens that hold this much of the tempered mass. Confidences ignore it."""
    stop_at_eos: bool = True
    """Stop once everything before an end token is settled."""
    forbid_eos: bool = False
    """LLaDA's `logits_eos_inf`: never propose the end-of-text token."""
    defer_eos: bool = False
    """LLaDA's `confidence_eos_eot_inf`: end tokens may be proposed, but have confidence 0."""
    ban_mask: bool = True
    suffix: AnySuffix | None = None
    speculate: int = pydantic.Field(0, ge=0, le=MAX_GUESSES)
    """Up to this many guessed next canvases run beside a pass. The output stays the same."""

    @pydantic.field_validator(*OPTIONAL_METHODS, mode="before")
    @classmethod
    def _none_by_name(cls, value: Any) -> Any:
        return None if value in ("none", {"name": "none"}) else value

    @pydantic.model_validator(mode="after")
    def _in_one_form(self) -> Self:
        """A legacy rule reads what its legacy guidance measures, so one legacy method makes them all so."""
        if self.is_legacy:
            vars(self).update(vars(self.as_legacy()))
        return self

    @property
    def is_legacy(self) -> bool:
        return any(method.is_legacy for method in self.methods)

    def as_legacy(self) -> Self:
        """This recipe as it ran before its methods were corrected."""
        return self.model_copy(update={key: one.as_legacy() for key, one in self if isinstance(one, Method)})

    def legacy_notes(self, part: Part | None = None, steering_part: Part | None = None) -> list[str]:
        """A sentence for each method that runs in a form that has since been corrected."""
        notes = (one.legacy_note(steering_part if one is self.steering else part) for one in self.methods)
        return list(filter(None, notes))

    def speculating(self, guesses: int) -> Self:
        return self.model_copy(update={"speculate": guesses})

    @property
    def block_size(self) -> int:
        return min(self.block or self.length, self.length) if self.rule.needs.blocks else self.length

    def block_on(self, backbone: BackboneInfo) -> int:
        """A block model's blocks are part of its function, so the length and the rule do not change them."""
        return (self.block or backbone.block_size) if backbone.block_size else self.block_size

    @property
    def methods(self) -> tuple[Method, ...]:
        return tuple(method for method in (self.rule, self.guidance, self.steering, self.suffix) if method)

    @property
    def fitted(self) -> tuple[Method, ...]:
        """The methods that need a fitted part."""
        return tuple(method for method in (self.rule, self.steering) if method and method.needs.part)

    def aimed(self, targets: Mapping[str, str]) -> Self:
        """This recipe, steering to `targets` if it steers and names none of its own."""
        if not self.steering or self.steering.attributes:
            return self
        return self.model_copy(update={"steering": self.steering.aimed(targets)})

    @property
    def is_random(self) -> bool:
        """Whether another seed may give another output."""
        return self.temperature > 0 or any(method.needs.randomness for method in self.methods)

    @property
    def context(self) -> Chosen:
        return {"length": self.length, "block": self.block_size, "temperature": self.temperature}

    def conflict(
        self,
        backbone: BackboneInfo | None = None,
        part: Part | None = None,
        steering_part: Part | None = None,
    ) -> str | None:
        """Why this recipe cannot run, on this backbone if one is given. None if it can."""
        if backbone and (misfit := self._misfit(backbone)):
            return misfit
        if self.rule.needs.unguided and (self.guidance or self.steering):
            return f"{self.rule.name} combines with no `guidance` or `steering`. Leave them out."
        for method in self.methods:
            needs, name = method.needs, method.name
            if self.cache not in CACHES[needs.reach]:
                return (
                    f"{name} works on positions that the {self.cache} cache has frozen. "
                    f"Set `cache` to {' or '.join(CACHES[needs.reach])}."
                )
            if self.suffix and needs.reach != "block":
                return f"{name} works on positions that {self.suffix.name} may drop. Leave `suffix` out."
            if needs.shared and not (self.guidance and needs.shared in self.guidance.offers):
                return f"{name} reads the {needs.shared} that its guidance measures. Add that `guidance`."
            if backbone and needs.unshifted and backbone.shifted:
                return (
                    f"{name} is not defined for models with shifted logits, such as Dream. Use another rule."
                )
            if backbone and (needs.internals or self.cache != "none") and not backbone.transparent:
                what = name if needs.internals else f"the {self.cache} cache"
                return f"{what} needs the inside of a pass, which this type of masked LM hides. Leave it out."
        if backbone and self.suffix and not backbone.transparent:
            return "this type of masked LM cannot be fed with gaps in its positions. Leave `suffix` out."
        if self.steering and steering_part and (objection := self.steering.objection(steering_part)):
            return objection
        return self.rule.objection(
            self.length, self.block_on(backbone) if backbone else self.block_size, part
        )

    def _misfit(self, backbone: BackboneInfo) -> str | None:
        """Why this recipe does not suit the way in which the model writes."""
        model, way = f"'{backbone.name}' ({backbone.family})", _WAYS[backbone.paradigm]
        for method in self.methods:
            if not method.needs.runs_on(backbone.paradigm):
                mend = "Use another rule" if method is self.rule else f"Leave `{method.group}` out"
                return f"{_label(method, self.context)} is not defined for {model}, which {way}. {mend}."
        if self.speculate and backbone.paradigm not in MASKING:
            return f"{model} {way}, so there is no next canvas to guess. Leave `speculate` out."
        if backbone.has_exact_cache and self.cache != "none":
            return f"{model} always has an exact cache, so it needs no {self.cache} cache. Leave `cache` out."
        if backbone.paradigm == "autoregressive" and self.block_on(backbone) > 1:
            return f"{model} {way}. Leave `block` out."
        if backbone.has_exact_cache and self.block and self.block > backbone.max_length:
            return (
                f"a block of {self.block} does not fit the {backbone.max_length} positions of {model}. "
                "Lower `block`."
            )
        return None

    def resolved(self, backbone: BackboneInfo) -> Self:
        """This recipe as it runs on a backbone. Spellings of the same decoding resolve to the same recipe."""
        block, guidance = self.block_on(backbone), self.guidance
        if guidance and guidance.idle and not self.rule.needs.shared:
            guidance = None
        steering = None if self.steering and self.steering.idle else self.steering
        suffix = self.suffix if block < self.length else None
        cache = self.cache
        if cache == "dual" and block == self.length and not backbone.closing:
            cache = "prefix"  # Nothing follows the block, so the two keep the same entries.
        return self.model_copy(
            update={
                "rule": self.rule.resolved(backbone.family, self.context),
                "guidance": guidance and guidance.resolved(backbone.family, self.context),
                "steering": steering and steering.resolved(backbone.family, self.context),
                "suffix": suffix and suffix.resolved(backbone.family, self.context),
                "block": block,
                "cache": "none" if block == 1 else cache,
                "top_p": self.top_p if self.temperature else 1.0,
                "ban_mask": self.ban_mask or not backbone.predicts_mask,
            }
        )

    def as_dict(self) -> dict[str, Any]:
        """Plain data that `Recipe` reads back. The rarely used switches appear only where they are set."""
        methods = {method.group.removesuffix("s"): method.as_dict(self.context) for method in self.methods}
        always = ("length", "block", "cache", "temperature", "stop_at_eos")
        optional = ("top_p", "forbid_eos", "defer_eos", "ban_mask", "speculate")
        rare = [key for key in optional if not self._is_default(key)]
        return methods | {key: getattr(self, key) for key in (*always, *rare)}

    @property
    def key(self) -> str:
        """The recipe as JSON. Of resolved recipes, those with equal keys decode alike."""
        return json.dumps(self.as_dict())

    @property
    def label(self) -> str:
        """A line for people: the methods, and whatever differs from their defaults."""
        words = [" + ".join(_label(method, self.context) for method in self.methods)]
        words += [f"block {self.block}"] * ((self.block or self.length) < self.length)
        words += [f"{self.cache} cache"] * (self.cache != "none")
        words += [f"temperature {self.temperature:g}"] * bool(self.temperature)
        words += [f"top-p {self.top_p:g}"] * (self.temperature > 0 and self.top_p < 1)
        words += [key for key in ("forbid_eos", "defer_eos") if getattr(self, key)]
        return ", ".join(words + [f"speculate {self.speculate}"] * bool(self.speculate))

    def _is_default(self, key: str) -> bool:
        return getattr(self, key) == type(self).model_fields[key].default


def _label(method: Method, context: Chosen) -> str:
    fields, shown = type(method).model_fields, ["legacy"] * method.is_legacy
    legacy = method.legacy_defaults() if method.is_legacy else {}
    for key in method.as_dict(context).keys() & fields.keys():
        value = getattr(method, key)
        if isinstance(value, Method):
            shown.append(f"{key}={_label(value, context)}")
        elif isinstance(value, Mapping):
            shown += [f"{name}={entry}" for name, entry in value.items()]
        elif value != legacy.get(key, fields[key].default):
            shown.append(f"{key}={value}")
    return f"{method.name}({', '.join(sorted(shown))})" if shown else method.name


RecipeLike = Recipe | Mapping[str, Any] | str | Path


def authors_recipe(model: Description) -> dict[str, Any]:
    """The keys by which a family's authors decode, from `maskfront.baselines`. They fill a recipe's gaps."""
    family = model.info.family
    recipe = dict(plugins.load("baselines", family)(model)) if family in plugins.names("baselines") else {}
    return {"block": model.info.block_size, **recipe} if model.info.block_size else recipe


def read_recipe(source: RecipeLike, defaults: Mapping[str, Any], origin: str = "recipe") -> Recipe:
    """A recipe from a mapping, inline YAML or JSON, a rule's name, or a file. `defaults` fill its gaps."""
    if isinstance(source, Recipe):
        return source
    if isinstance(source, Path) or (isinstance(source, str) and _names_a_file(source)):
        document = read_yaml(Path(source))
    else:
        document = parse_yaml(source, origin) if isinstance(source, str) else Document(source, origin)
    data = {"rule": document.data} if isinstance(document.data, str) else document.data
    if not isinstance(data, Mapping):
        raise UserError(f"{document.origin}: a recipe is a mapping, such as {{rule: threshold, length: 64}}.")
    document.data = {**defaults, **data}
    return document.parse_as(Recipe)


def _names_a_file(text: str) -> bool:
    if any(mark in text for mark in ("{", ": ", "\n")):
        return False
    return text.lower().endswith((".yaml", ".yml", ".json")) or "/" in text or Path(text).is_file()

"""Rewrites the marked regions of docs/methods/*.md from the methods' declarations: python docs/generate.py"""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from maskfront import plugins
from maskfront.backbones.description import describe
from maskfront.checkout import entry_points
from maskfront.methods import Choice, Method, Methods, Range, Recipe
from maskfront.methods.method import method_class
from maskfront.methods.parameters import Domain, declaration

PAGES = Path(__file__).parent / "methods"
REGION = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
CONTEXT = {"length": 256, "block": 32, "temperature": 0.0}
GROUPS: tuple[plugins.Group, ...] = ("rules", "guidance", "suffix")
VARIANTS: dict[str, dict[str, Any]] = {
    "axon": {"base": "threshold", "first_steps_only": True},
    "learn2pd": {"eos_cut": True},
    "prophet": {"region_start": 204},
    "saber": {"variant": "dream"},
}
"""Settings that change what a rule needs, and so get a row of their own."""
MODELS: dict[str, dict[str, Any]] = {
    "LLaDA": {},
    "Dream": {"shifted": True},
    "Opaque masked LM": {"transparent": False},
    "SDAR, LLaDA2": {"paradigm": "block", "block_size": 32},
    "Nemotron": {"paradigm": "hybrid", "block_size": 32},
    "DiffusionGemma": {"paradigm": "uniform", "block_size": 32},
}
"""How each kind of model differs from `tiny`."""


def built_in(group: plugins.Group) -> list[str]:
    points = entry_points(f"maskfront.{group}")
    return sorted({point.name for point in points if point.module.startswith("maskfront_workloads.")})


def parameters(name: str) -> str:
    kind = method_class(next(group for group in GROUPS if name in built_in(group)), name)
    chosen = CONTEXT | {key: field.default for key, field in kind.model_fields.items()}
    rows = []
    for key, field in kind.model_fields.items():
        declared = declaration(field)
        if declared.legacy_only:
            continue
        others = [f"{family}: {_value(value)}" for family, value in declared.family_defaults.items()]
        greedy, sampled = (_domain(declared.domain(chosen | {"temperature": t})) for t in (0.0, 1.0))
        searched = greedy if greedy == sampled else f"{sampled} when sampling"
        rows.append([f"`{key}`", "; ".join([_value(field.default), *others]), searched, field.description])
    counted = ", ".join(f"`{mechanism}`" for mechanism in kind.mechanisms)
    table = _table(["Key", "Default", "Searched", "Meaning"], rows)
    return f"{table}\nA trial counts {counted}.\n" if counted else table


def combinations() -> str:
    plain = describe("tiny").info
    backbones = [replace(plain, **changes) for changes in MODELS.values()]
    guidances = built_in("guidance")
    rows = []
    for name in built_in("rules"):
        for given in ({}, VARIANTS[name]) if name in VARIANTS else ({},):
            rule = {"name": name, **given}
            usable = [one for one in ("none", *guidances) if not _recipe(rule, one).conflict()]
            conflicts = [_recipe(rule, usable[0], cache).conflict(plain) for cache in ("prefix", "dual")]
            conflicts += [_recipe(rule, usable[0], suffix="dpad").conflict(plain)]
            conflicts += [_recipe(rule, one).conflict() for one in ("none", *guidances)]
            conflicts += [_recipe(rule, usable[0]).conflict(backbone) for backbone in backbones]
            settings = "".join(
                f" `{key}: {json.dumps(value).strip(chr(34))}`" for key, value in given.items()
            )
            rows.append([f"[{name}]({name}.md){settings}", *map(_verdict, conflicts)])
    caches, models = ["Prefix cache", "Dual cache", "[DPad](dpad.md)"], list(MODELS)
    rules = _table(["Rule", *caches, "Unguided", *(f"`{one}`" for one in guidances), *models], rows)

    rows = []
    for name in guidances:
        conflicts = [_recipe("quota", name, cache).conflict() for cache in ("prefix", "dual")]
        conflicts += [_recipe("quota", name, suffix="dpad").conflict()]
        conflicts += [_recipe("quota", name).conflict(backbone) for backbone in backbones]
        rows.append([f"[{name}]({name}.md)", *map(_verdict, conflicts)])
    return f"{rules}\n{_table(['Guidance', *caches, *models], rows)}"


def refreshed(page: str) -> str:
    def region(found: re.Match[str]) -> str:
        what, *arguments = found[2].split()
        return (
            found[1] + {"parameters": parameters, "combinations": combinations}[what](*arguments) + found[3]
        )

    return REGION.sub(region, page)


def _recipe(rule: Any, guidance: str, cache: str = "none", suffix: str = "none") -> Recipe:
    methods = {"rule": rule, "guidance": guidance, "suffix": suffix}
    return Recipe.model_validate({**methods, "cache": cache, **CONTEXT})


def _verdict(conflict: str | None) -> str:
    return "no" if conflict else "yes"


def _value(value: Any) -> str:
    if isinstance(value, Method | str):
        return f"`{getattr(value, 'name', value)}`"
    return f"{value:g}" if isinstance(value, float) else json.dumps(value)


def _domain(domain: Domain | None) -> str:
    match domain:
        case Range(low, high, scale):
            return f"{low:g} to {high:g}" + ("" if scale == "linear" else f", {scale}")
        case Choice(values) | Methods(values):
            return ", ".join(map(_value, values))
    return "no"


def _table(header: list[str], rows: list[list[Any]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


if __name__ == "__main__":
    for path in sorted(PAGES.glob("*.md")):
        text = path.read_text(encoding="utf-8")
        if (fresh := refreshed(text)) != text:
            path.write_text(fresh, encoding="utf-8")
            print(f"rewrote {path.name}")

"""Where fitted parts are kept, and which one a recipe gets."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from maskfront.backbones.description import Description
from maskfront.home import home
from maskfront.methods import FittedRule, Part, Recipe


def stored_path(kind: str, model: Description) -> Path:
    """Where `maskfront fit` puts a part by default."""
    return (
        home()
        / "parts"
        / hashlib.sha256(model.info.identity.encode()).hexdigest()[:16]
        / f"{kind}.safetensors"
    )


def known_parts(kind: str, model: Description) -> Iterator[Part]:
    """The part that the user fitted for this model, then the one that ships with it, where they exist."""
    for path in (stored_path(kind, model), model.checkpoint.folder / "parts" / f"{kind}.safetensors"):
        if path.is_file():
            yield Part.load(path, kind, model.info)


def named_file(recipe: Recipe) -> Path | None:
    return Path(recipe.rule.part) if isinstance(recipe.rule, FittedRule) and recipe.rule.part else None


def part_for(recipe: Recipe, model: Description) -> Part | None:
    if not (kind := recipe.rule.needs.part):
        return None
    path = named_file(recipe)
    return Part.load(path, kind, model.info) if path else next(known_parts(kind, model), None)

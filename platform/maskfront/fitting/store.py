"""Where fitted parts are kept, and which one a recipe gets."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from maskfront.backbones.description import Description
from maskfront.methods import FittedRule, Method, Part, Recipe, Steering
from maskfront.storage import locations
from maskfront.storage.home import home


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
    paths = [stored_path(kind, model)]
    if not model.checkpoint.adapter:  # A part beside an adapter is its base's.
        paths.append(model.checkpoint.folder / "parts" / f"{kind}.safetensors")
    for path in paths:
        if path.is_file():
            yield Part.load(path, kind, model.info)


def file_named_by(method: Method | None) -> Path | None:
    """For a URI, a local copy."""
    if not (isinstance(method, FittedRule | Steering) and method.part):
        return None
    if locations.is_uri(method.part):
        from maskfront.storage.bucket import local_file  # It loads pyarrow.

        return local_file(method.part)
    return Path(method.part)


def find_part(method: Method | None, model: Description) -> Part | None:
    """The file that the method names, or else the first of the known parts of its kind."""
    if not (method and (kind := method.needs.part)):
        return None
    path = file_named_by(method)
    return Part.load(path, kind, model.info) if path else next(known_parts(kind, model), None)


def named_file(recipe: Recipe) -> Path | None:
    return file_named_by(recipe.rule)


def part_for(recipe: Recipe, model: Description) -> Part | None:
    return find_part(recipe.rule, model)

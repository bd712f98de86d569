"""Locates fitted parts: where they are stored, and which one a recipe gets."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from maskfront.backbones.description import Description
from maskfront.methods import FittedRule, Method, Part, Steering
from maskfront.storage import locations
from maskfront.storage.home import home


def stored_path(kind: str, model: Description) -> Path:
    """Where `maskfront fit` puts a part by default."""
    backbone = hashlib.sha256(model.info.identity.encode()).hexdigest()[:16]
    return home() / "parts" / backbone / f"{kind}.safetensors"


def shipped_path(kind: str, model: Description) -> Path | None:
    """Where a part would ship with the model. None for an adapter, since a part beside it is its base's."""
    return None if model.checkpoint.adapter else model.checkpoint.folder / "parts" / f"{kind}.safetensors"


def known_parts(kind: str, model: Description) -> Iterator[Part]:
    """The part that the user fitted for this model, then the one that ships with it, where they exist."""
    for path in (stored_path(kind, model), shipped_path(kind, model)):
        if path and path.is_file():
            yield Part.load(path, kind, model.info)


def file_named_by(method: Method | None) -> Path | None:
    """The file that a method's `part` names, or a local copy if that is a URI."""
    if not (isinstance(method, FittedRule | Steering) and method.part):
        return None
    if locations.is_uri(method.part):
        from maskfront.storage.bucket import local_file  # It loads pyarrow.

        return local_file(method.part)
    return Path(method.part)


def find_part(method: Method | None, model: Description) -> Part | None:
    """The file that the method names, or else the first of the known parts of its kind."""
    kind = method.needs.part if method else None
    if not kind:
        return None
    path = file_named_by(method)
    return Part.load(path, kind, model.info) if path else next(known_parts(kind, model), None)

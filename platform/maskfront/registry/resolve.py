"""Resolves published names for `maskfront.load` and `generate`, importing MLflow only when it must."""

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from maskfront import plugins
from maskfront.backbones.description import Description
from maskfront.errors import UserError
from maskfront.model import Model, Preset
from maskfront.registry.names import Reference, parse_reference
from maskfront.storage.home import home

if TYPE_CHECKING:
    from maskfront.registry.client import Registry, Version


def load_model(name: str, device: str = "auto", dtype: str = "auto") -> Model:
    """Open `name` as a registered backbone or a folder, else as a published name, else as a hub id."""
    unpublished = ""
    try:
        found = _find_published(name)
    except UserError as error:
        found, unpublished = None, f" Also, {error}"
    if found:
        return _published_model(*found, device, dtype)
    try:
        return Model(name, device=device, dtype=dtype, presets=published_recipe)
    except UserError as error:
        if unpublished:
            raise UserError(f"{error}{unpublished}") from error
        raise


def published_backbone(name: str) -> Description | None:
    """The model of a published name, if `name` is one."""
    from maskfront.registry.weights import find_model

    try:
        found = _find_published(name)
    except UserError:
        return None
    if found is None:
        return None
    registry, reference = found
    return find_model(registry.release(registry.find(reference.name, reference.which)).backbone)


def _find_published(name: str) -> tuple["Registry", Reference] | None:
    """None if a backbone or a folder has that name, or there is no registry. Raises if that lacks it."""
    reference = None if name in plugins.names("backbones") or Path(name).is_dir() else parse_reference(name)
    if reference is None or not (os.environ.get("MLFLOW_TRACKING_URI") or (home() / "mlflow.db").is_file()):
        return None
    from maskfront.registry.client import Registry

    registry = Registry()
    registry.aliases(reference.name)
    return registry, reference


def recipe_reference(recipe: str) -> Reference | None:
    """Parse a recipe as a published name. Only an `@` distinguishes one from a rule's name."""
    reference = parse_reference(recipe)
    return reference if reference and reference.version is not None and not Path(recipe).is_file() else None


def published_recipe(recipe: str, model: Description) -> Preset | None:
    reference = recipe_reference(recipe)
    if not reference:
        return None
    from maskfront.registry.client import Registry

    registry = Registry()
    return _preset(registry, registry.find(reference.name, reference.which), reference, model)


def _published_model(registry: "Registry", reference: Reference, device: str, dtype: str) -> Model:
    from maskfront.registry.weights import find_model

    version = registry.find(reference.name, reference.which)
    model = find_model(registry.release(version).backbone)
    usual = _preset(registry, version, reference, model)
    return Model(model, device=device, dtype=dtype, presets=published_recipe, usual=usual)


def _preset(registry: "Registry", version: "Version", reference: Reference, model: Description) -> Preset:
    from maskfront.registry.loaded_release import LoadedRelease
    from maskfront.registry.weights import checked_model

    loaded = LoadedRelease.of_version(
        registry, version, checked_model(model, registry.release(version).backbone)
    )
    served, release = loaded.find(reference), loaded.release
    if served.point.verdict != "confirmed":
        warnings.warn(
            f"{loaded.name_of(served)} is not confirmed: it is {served.point.verdict}.", stacklevel=2
        )
    if release.apply_prompt:
        warnings.warn(
            f"{loaded} has a prompt template, which only the server and mlflow.pyfunc apply. "
            "Here, give whole prompts.",
            stacklevel=2,
        )
    return Preset(served.recipe, served.part, served.steering_part, release.chat, release.dtype)

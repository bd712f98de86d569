"""Loads a release: builds its recipes, and reads and checks their fitted parts."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from maskfront.backbones.description import Description
from maskfront.errors import UserError
from maskfront.methods import Method, Part, Recipe
from maskfront.records.front import Point
from maskfront.registry.client import Registry, Version
from maskfront.registry.names import Reference, find_trial
from maskfront.registry.packaging import Package, recipe_of
from maskfront.registry.prompts import template_without_shots
from maskfront.registry.release import Release


@dataclass(frozen=True)
class ServedRecipe:
    """One point of a release, with its recipe and parts loaded."""

    point: Point
    recipe: Recipe
    part: Part | None
    steering_part: Part | None


class LoadedRelease:
    def __init__(
        self, release: Release, version: Version | None, model: Description, locate: Callable[[str], Path]
    ) -> None:
        """Load every point for `model`, which the caller has checked against the release.

        `version` is None for a sweep's folder. `locate` finds a file by its path within the release.
        """
        self.release, self.version, self.model = release, version, model
        self._locate, self._parts = locate, dict[str, Part]()
        self.recipes = {point.trial: self._load_point(point) for point in release.points}
        task = release.environment.task
        self.partial_template = None if release.prompt else template_without_shots(task, chat=release.chat)
        """What is known of the scored prompt where the release does not hold it."""
        notes = (one.recipe.legacy_notes(one.part, one.steering_part) for one in self.recipes.values())
        for note in {note for some in notes for note in some}:
            warnings.warn(f"{self}: {note}", stacklevel=2)
        if model.tokenizer:
            model.tokenizer.warm_up()  # A server encodes on its event loop.

    @classmethod
    def of_package(cls, package: Package) -> "LoadedRelease":
        return cls(package.release, None, package.model, package.files.__getitem__)

    @classmethod
    def of_version(cls, registry: Registry, version: Version, model: Description) -> "LoadedRelease":
        return cls(registry.release(version), version, model, lambda file: registry.file(version, file))

    def __str__(self) -> str:
        return str(self.version or self.release.name)

    def find(self, reference: Reference) -> ServedRecipe:
        return self.recipes[
            find_trial(reference.which_point, self.release.named_points, self.recipes, str(self))
        ]

    def name_of(self, served: ServedRecipe) -> str:
        """Return the recipe's `NAME@version:trial`, which does not depend on the aliases."""
        return f"{self}:{served.point.trial}"

    def _load_point(self, point: Point) -> ServedRecipe:
        recipe = recipe_of(point, self.release.sources)
        return ServedRecipe(
            point,
            recipe,
            self._load_part(recipe.rule, point.part),
            self._load_part(recipe.steering, point.steering_part),
        )

    def _load_part(self, method: Method | None, file: str | None) -> Part | None:
        if not (method and file):
            return None
        if file not in self._parts:
            path = self._locate(file)
            measured = replace(self.model.info, identity=self.release.backbone.identity)
            part = Part.load(path, method.needs.part or "", measured)
            if part.digest != Path(file).stem:
                raise UserError(
                    f"{path} is not the part that {self} was published with. Delete it, and retry."
                )
            # A copy of a hub model in a folder has the same weights under another identity.
            self._parts[file] = replace(part, backbone=self.model.info.identity)
        return self._parts[file]

"""Opens what a sweep found, from its folder or from a published version, without opening its model."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from maskfront.backbones.description import Description
from maskfront.errors import UserError
from maskfront.methods import Method, Part, Recipe
from maskfront.records.folder import SweepFolder, finished_sweep, open_folder
from maskfront.records.front import Environment, Holdout, Point
from maskfront.records.storage import MANIFEST
from maskfront.registry import packaging
from maskfront.registry.client import Registry, Version
from maskfront.registry.held_out import HeldOut, held_out_of, read_held_out
from maskfront.registry.names import NotPublished, Reference, find_trial, is_sweep_folder, parse_reference
from maskfront.registry.release import Backbone
from maskfront.registry.weights import find_model


class SweepResult(ABC):
    name: str
    """The sweep's, or the published one."""
    source: str
    """What opens it again: its folder, or `NAME@version`."""
    points: dict[int, Point]
    named: Mapping[str, int]
    """The trials of the roles and of `baseline`."""
    backbone: Backbone
    environment: Environment
    holdout: Holdout | None
    sources: dict[str, str]
    """Hashes of the user's own methods, by name."""
    apply_prompt: bool = False
    """Whether it was published for clients that send just the question."""

    @property
    @abstractmethod
    def spec(self) -> dict[str, Any]:
        """As the sweep stored it."""

    @property
    def baseline(self) -> Point:
        return self.points[self.named["baseline"]]

    def point(self, which: str | int) -> Point:
        """Look up a point by its role or its trial."""
        return self.points[find_trial(which, self.named, self.points, self.source)]

    def name_of(self, point: Point) -> str:
        return f"{self.source}:{point.trial}"

    def recipe(self, point: Point) -> Recipe:
        """Fails if a user's method is missing, or has changed since it was measured."""
        return packaging.recipe_of(point, self.sources)

    def part(self, method: Method | None, stored_as: str | None) -> Part | None:
        """The fitted part that a point's method was measured with."""
        kind = method.needs.part if method else None
        if not (method and kind):
            return None
        path, digest = self.locate_part(method, stored_as)
        part = Part.read(path, kind, f"Restore it: {self.source} was measured with it.")
        if digest not in (None, part.digest):
            raise UserError(f"{path} has changed since {self.source} was measured with it. Restore it.")
        return part

    @abstractmethod
    def locate_part(self, method: Method, stored_as: str | None) -> tuple[Path, str | None]:
        """The file of a method's part, and its digest if that is on record."""

    @abstractmethod
    def held_out(self, point: Point) -> list[HeldOut]:
        """A point's stored outputs. A version from release 0.1.0 has none."""

    @abstractmethod
    def was_chat(self, model: Description | None) -> bool:
        """Whether the prompts went through the chat template. A folder may need a model to tell."""


class FolderResult(SweepResult):
    def __init__(self, folder: SweepFolder) -> None:
        manifest, front = folder.manifest(), folder.front()
        assert manifest is not None
        assert front is not None
        self._folder, self._manifest, self.sources = folder, manifest, manifest.sources
        self.name, self.source = front.name, folder.location
        self.environment, self.holdout = front.environment, front.holdout
        self.points = {point.trial: point for point in front.points}
        confirmed = [point for point in front.points if point.verdict == "confirmed"]
        roles = packaging.roles_of(front, confirmed)
        self.named = {str(role): trial for role, trial in roles.items()} | {"baseline": front.baseline.trial}
        self.backbone = packaging.measured_backbone(front, manifest)

    @property
    def spec(self) -> dict[str, Any]:
        return self._manifest.spec

    def locate_part(self, method: Method, stored_as: str | None) -> tuple[Path, str | None]:
        return packaging.locate_part(self._folder, self._manifest, method, stored_as)

    def held_out(self, point: Point) -> list[HeldOut]:
        outputs = held_out_of(self._folder, [point.trial], self.spec.get("repeats", 1))
        if self.holdout and len({one.item for one in outputs}) < (point.items or self.holdout.items):
            raise UserError(
                f"{self.source} lacks held-out outputs of trial {point.trial}. Run the sweep's command "
                "again, which decodes them."
            )
        return outputs

    def was_chat(self, model: Description | None) -> bool:
        if (chat := self.environment.task.get("chat")) is not None:
            return bool(chat)
        return packaging.was_chat(self._folder, self._manifest, model or find_model(self.backbone))


class PublishedResult(SweepResult):
    def __init__(self, registry: Registry, version: Version) -> None:
        self._registry, self.version = registry, version
        self._release = release = registry.release(version)
        self.name, self.source = version.name, str(version)
        self.environment, self.holdout, self.backbone = release.environment, release.holdout, release.backbone
        self.points, self.named = {point.trial: point for point in release.points}, release.named_points
        self.sources, self.apply_prompt = release.sources, release.apply_prompt

    @property
    def spec(self) -> dict[str, Any]:
        return open_folder(self._registry.file(self.version, MANIFEST).parent)[1].spec

    def locate_part(self, method: Method, stored_as: str | None) -> tuple[Path, str | None]:
        assert stored_as, "a release stores every part"
        return self._registry.file(self.version, stored_as), Path(stored_as).stem

    def held_out(self, point: Point) -> list[HeldOut]:
        return [one for one in self._held_out if one.trial == point.trial]

    def was_chat(self, model: Description | None) -> bool:
        return self._release.chat

    @cached_property
    def _held_out(self) -> list[HeldOut]:
        file = self._release.held_out
        return read_held_out(self._registry.file(self.version, file)) if file else []


@dataclass(frozen=True)
class Selected:
    result: SweepResult
    point: Point


def open_result(text: str) -> Selected:
    """Open `DIR` or a published name, and the point that `:ROLE` or `:TRIAL` after either names."""
    suffixed = None if Path(text).is_dir() else re.fullmatch(r"(.+):([0-9]{1,9}|[a-z]+)", text)
    place, reference = suffixed[1] if suffixed else text, parse_reference(text)
    if reference is None or is_sweep_folder(place):
        result: SweepResult = FolderResult(finished_sweep(place))
        which = suffixed[2] if suffixed else "recommended"
        return Selected(result, result.point(int(which) if which.isdigit() else which))
    try:
        return open_published(reference)
    except NotPublished as error:
        if Path(place).is_dir():
            raise UserError(f"{place} is not a sweep folder: it has no {MANIFEST}. Also, {error}") from error
        raise


def open_published(reference: Reference) -> Selected:
    registry = Registry()
    result = PublishedResult(registry, registry.find(reference.name, reference.which))
    return Selected(result, result.point(reference.which_point))

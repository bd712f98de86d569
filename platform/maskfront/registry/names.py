"""Parses published names: `NAME`, then `@alias` or `@version`, then `:role` or `:trial`."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from maskfront.errors import UserError, suggest
from maskfront.records.storage import MANIFEST
from maskfront.registry.release import ROLES

_NAME = r"\w[\w .+-]{0,99}"
_REFERENCE = re.compile(rf"({_NAME})(?:@(?:v?([0-9]{{1,9}})|([\w-]{{1,255}})))?(?::([0-9]{{1,9}}|[a-z]+))?")


class NotPublished(UserError):
    """There is no such name, version, alias or point."""


@dataclass(frozen=True)
class Reference:
    name: str
    version: str | int | None = None
    """An alias or a number."""
    point: str | int | None = None
    """A role, `baseline` or a trial. By default the role that the alias is named after, or `recommended`."""

    @property
    def which(self) -> str | int:
        return "recommended" if self.version is None else self.version

    @property
    def named_point(self) -> str | int | None:
        """The point that it names, itself or through a role's alias."""
        return self.version if self.point is None and self.version in ROLES else self.point

    @property
    def which_point(self) -> str | int:
        return "recommended" if self.named_point is None else self.named_point


def parse_reference(text: str) -> Reference | None:
    match = _REFERENCE.fullmatch(text)
    if not match:
        return None
    name, number, alias, point = match.groups()
    return Reference(
        name, int(number) if number else alias, int(point) if point and point.isdigit() else point
    )


def find_trial(which: str | int, named: Mapping[str, int], trials: Collection[int], source: str) -> int:
    """Look up a role or a trial among the points of `source`."""
    trial = named.get(which) if isinstance(which, str) else which
    if trial is None or trial not in trials:
        raise NotPublished(f"{source} has no point '{which}'. {suggest(which, [*named, *map(str, trials)])}")
    return trial


def is_sweep_folder(name: str) -> bool:
    """Whether commands take this for a folder or a URI. One that is no sweep hides no published name."""
    return parse_reference(name) is None or (Path(name) / MANIFEST).is_file()


def checked_name(name: str) -> str:
    """Return `name` if it is valid for a release. The rule is that of a spec's name, which MLflow accepts."""
    if not re.fullmatch(_NAME, name):
        raise UserError(
            f"'{name}' cannot be the name of a release. Use up to 100 letters, digits, spaces and . + - _, "
            "starting with a letter or a digit."
        )
    return name

"""maskfront's version and entry points in a checkout that nobody installed, such as a Ray job's."""

import tomllib
from functools import cache
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import Any

_PYPROJECT = Path(__file__).parents[2] / "pyproject.toml"


class _Checkout(metadata.Distribution):
    def __init__(self, project: dict[str, Any]) -> None:
        self._project = project

    def read_text(self, filename: str) -> str | None:
        if filename == "METADATA":
            return f"Name: {self._project['name']}\nVersion: {self._project['version']}\n"
        if filename == "entry_points.txt":
            return "".join(
                f"[{group}]\n" + "".join(f"{name} = {value}\n" for name, value in points.items())
                for group, points in self._project["entry-points"].items()
            )
        return None

    def locate_file(self, path: str | PathLike[str]) -> Path:
        return _PYPROJECT.parent / path


@cache
def distribution() -> metadata.Distribution:
    """The one that this code belongs to. The nodes may have none installed, or another version."""
    if _PYPROJECT.is_file():
        project = tomllib.loads(_PYPROJECT.read_text(encoding="utf-8")).get("project", {})
        if project.get("name") == "maskfront":
            return _Checkout(project)
    return metadata.distribution("maskfront")


def entry_points(group: str) -> list[metadata.EntryPoint]:
    """Ours, and those of every other installed package."""
    installed = metadata.entry_points(group=group)
    others = (point for point in installed if not (point.dist and point.dist.name == "maskfront"))
    return [*distribution().entry_points.select(group=group), *others]

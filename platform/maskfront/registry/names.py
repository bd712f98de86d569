"""Parses published names: `NAME`, then `@alias` or `@version`, then `:role` or `:trial`."""

import re
from dataclasses import dataclass

from maskfront.errors import UserError

_NAME = r"\w[\w .+-]{0,99}"
_REFERENCE = re.compile(rf"({_NAME})(?:@(?:v?([0-9]{{1,9}})|([\w-]{{1,255}})))?(?::([0-9]{{1,9}}|[a-z]+))?")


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


def parse_reference(text: str) -> Reference | None:
    match = _REFERENCE.fullmatch(text)
    if not match:
        return None
    name, number, alias, point = match.groups()
    return Reference(
        name, int(number) if number else alias, int(point) if point and point.isdigit() else point
    )


def checked_name(name: str) -> str:
    """Return `name` if it is valid for a release. The rule is that of a spec's name, which MLflow accepts."""
    if not re.fullmatch(_NAME, name):
        raise UserError(
            f"'{name}' cannot be the name of a release. Use up to 100 letters, digits, spaces and . + - _, "
            "starting with a letter or a digit."
        )
    return name

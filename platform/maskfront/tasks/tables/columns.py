"""Finds the columns that a caller asks for among those that a table has."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from maskfront.errors import UserError


def fold(name: str) -> str:
    """What is left of a name without its letter case, outer spaces and Unicode form."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


@dataclass(frozen=True)
class Columns:
    required: Sequence[str]
    optional: Sequence[str]
    aliases: Mapping[str, Sequence[str]]

    def found_in(self, header: Iterable[str]) -> set[str]:
        """The wanted names that a header offers, under whichever spelling."""
        present = set(map(fold, header))
        return {
            name
            for name in (*self.required, *self.optional)
            if not present.isdisjoint(map(fold, (name, *self.aliases.get(name, ()))))
        }

    def match(self, header: Sequence[str], place: str) -> dict[str, str]:
        """For each wanted name that is there, the header's own spelling of it."""
        matched = {}
        for name in (*self.required, *self.optional):
            candidates = self._candidates(name, header)
            if len(candidates) > 1:
                raise UserError(
                    f"{place}: the columns {_listed(candidates)} could each be '{name}'. "
                    "Rename one, or name the one to use in the task's settings."
                )
            if candidates:
                matched[name] = candidates[0]
            elif name in self.required:
                raise UserError(
                    f"{place}: there is no column '{name}' among {_listed(header)}. "
                    "Add or rename it, or name the one to use in the task's settings."
                )
        return matched

    def _candidates(self, name: str, header: Sequence[str]) -> list[str]:
        """Those that match exactly; failing that, loosely; failing that, an alias."""
        aliases = set(map(fold, self.aliases.get(name, ())))
        return (
            [column for column in header if column == name]
            or [column for column in header if fold(column) == fold(name)]
            or [column for column in header if fold(column) in aliases]
        )


def _listed(names: Sequence[str], most: int = 12) -> str:
    shown = [repr(name[:40]) for name in names[:most] if name]
    return ", ".join(shown + ["..."] * (len(names) > most)) or "its columns"

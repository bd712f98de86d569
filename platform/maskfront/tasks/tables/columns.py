"""Finds the columns that a caller asks for among those that a table has."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from maskfront.errors import UserError
from maskfront.tasks.tables.cells import fold, follow
from maskfront.tasks.tables.row import Header, Row, listed, missing_column

_Path = tuple[str, ...]
"""A column, and the steps into its value."""


@dataclass(frozen=True)
class Columns:
    """What a caller asks for. The fields are the arguments of `read_table`."""

    required: Sequence[str]
    optional: Sequence[str]
    aliases: Mapping[str, Sequence[str]]
    fallbacks: Mapping[str, Sequence[str]] = field(default_factory=dict)
    others: Callable[[str], bool] | None = None
    blank_rows: bool = False

    def found_in(self, header: Iterable[str], *, with_fallbacks: bool = True) -> set[str]:
        """The wanted names that a header offers, under whichever spelling."""
        present = set(map(fold, header))

        def spellings(name: str) -> list[str]:
            paths = [name, *(self.fallbacks.get(name, ()) if with_fallbacks else ())]
            return [*paths, *(path.partition(".")[0] for path in paths), *self.aliases.get(name, ())]

        wanted = (*self.required, *self.optional)
        return {name for name in wanted if not present.isdisjoint(map(fold, spellings(name)))}

    def match(self, header: Sequence[str], place: str) -> "Match":
        paths = {name: self._paths(name, header, place) for name in (*self.required, *self.optional)}
        for name in self.required:
            if not paths[name]:
                raise missing_column(name, header, place)
        others = [column for column in header if column and self.others and self.others(column)]
        return Match(header, {name: found for name, found in paths.items() if found}, others, self.required)

    def _paths(self, name: str, header: Sequence[str], place: str) -> list[_Path]:
        """Where to look for a name: under itself; failing that, an alias; failing that, each fallback."""
        aliases = set(map(fold, self.aliases.get(name, ())))
        candidates = _named(name, header) or [(column,) for column in header if fold(column) in aliases]
        if len(candidates) > 1:
            raise UserError(
                f"{place}: the columns {listed([path[0] for path in candidates])} could each be '{name}'. "
                "Rename one, or name the one to use in the task's settings."
            )
        return candidates or [path for one in self.fallbacks.get(name, ()) for path in _named(one, header)]


def _named(name: str, header: Sequence[str]) -> list[_Path]:
    """The columns that match exactly; failing that, loosely; failing that, the start of a dotted path."""
    for first, *steps in ([name], name.split(".")):
        exact = [column for column in header if column == first]
        columns = exact or [column for column in header if fold(column) == fold(first)]
        if columns:
            return [(column, *steps) for column in columns]
    return []


class Match:
    """Makes rows of the records that have one header."""

    def __init__(
        self,
        header: Sequence[str],
        paths: Mapping[str, list[_Path]],
        others: Sequence[str],
        required: Sequence[str],
    ) -> None:
        self._flat = {name: found[0][0] for name, found in paths.items() if len(found[0]) == 1}
        self._nested = {name: found for name, found in paths.items() if name not in self._flat}
        self._header, self._required = Header(header, self._flat), required
        used = {
            *others,
            *self._flat.values(),
            *(path[0] for found in self._nested.values() for path in found),
        }
        self.columns = [column for column in dict.fromkeys(header) if column in used]
        """Those that a record must have."""
        self.read_columns = list(self._flat.values())
        """Those whose cells are a row's values."""
        self._has_others = bool(used - {*self._flat.values()})

    def row(self, record: Mapping[str, Any], place: str) -> Row:
        values = {name: record[column] for name, column in self._flat.items()}
        kept = {column: record[column] for column in self.columns} if self._has_others else None
        if not self._nested:
            return Row(values, place, self._header, kept)
        sources = dict(self._flat)
        for name, paths in self._nested.items():
            for column, *steps in paths:
                # Parquet gives every row every nested field, so one that is null is passed over.
                with suppress(LookupError):
                    if values.get(name) is None:
                        values[name] = follow(record[column], steps)
                        sources[name] = ".".join([column, *steps])
            if name in self._required and name not in values:
                raise missing_column(name, self._header.names, place, record[paths[0][0]])
        return Row(values, place, Header(self._header.names, sources), kept)

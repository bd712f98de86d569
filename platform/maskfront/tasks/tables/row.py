"""One row of a table, and how its values read as text."""

import datetime
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from maskfront.errors import UserError
from maskfront.tasks.tables.cells import fold, parsed


@dataclass(frozen=True, slots=True)
class Header:
    names: Sequence[str]
    """Of all the columns, as the table spells them."""
    sources: Mapping[str, str]
    """For each name that the caller asked for, the column or dotted path that it was read from."""


class Row(Mapping[str, Any]):
    """Values under the names that the caller asked for. An optional column that is absent has no key."""

    __slots__ = ("_record", "_values", "header", "place")

    def __init__(
        self,
        values: Mapping[str, Any],
        place: str,
        header: Header | None = None,
        record: Mapping[str, Any] | None = None,
    ) -> None:
        self._values, self._record = values, record
        self.place = place
        self.header = header or Header(list(values), {})

    def __getitem__(self, column: str) -> Any:
        return self._values[column]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Row({self._values!r}, {self.place!r})"

    @property
    def record(self) -> Mapping[str, Any]:
        """The columns that were read or kept, whole and under the table's own names."""
        return self._record or {self.source(name): value for name, value in self._values.items()}

    def source(self, column: str) -> str:
        """What the table calls a column."""
        return self.header.sources.get(column, column)

    def others(self) -> dict[str, Any]:
        """What was kept but not asked for. The fields beside a nested one are named by their dotted paths."""
        if self._record is None:
            return {}
        return dict(_unread(self._record, "", {fold(source) for source in self.header.sources.values()}))

    def updated(self, values: Mapping[str, Any]) -> "Row":
        return Row({**self._values, **values}, self.place, self.header, self._record)

    def renamed(self, column: str, name: str) -> "Row":
        """With a column's value under another name too."""
        header = Header(self.header.names, {**self.header.sources, name: self.source(column)})
        return Row({**self._values, name: self[column]}, self.place, header, self.record)

    def require(self, column: str) -> None:
        """Refuse a row that lacks an optional column."""
        if column not in self._values:
            raise missing_column(column, self.header.names, self.place, self.record.get(column.split(".")[0]))

    def is_empty(self, column: str) -> bool:
        return is_empty(self._values.get(column))

    def parsed(self, column: str) -> Any:
        """The column's value. Text that spells a list or an object, as CSV must, is read as that."""
        return parsed(self._values.get(column))

    def text(self, column: str) -> str:
        """The column's one value as text. Anything else is an error that names the place."""
        return self._spell(self._values.get(column), column)

    def texts(self, column: str) -> list[str]:
        """As `text`, for a column that holds either one value or a list of them."""
        value = self._values.get(column)
        return [self._spell(each, column) for each in (value if value and type(value) is list else [value])]

    def _spell(self, value: object, column: str) -> str:
        if is_empty(value):
            raise UserError(f"{self.place}: '{self.source(column)}' is empty. Fill it in, or remove the row.")
        if isinstance(value, bool):
            return str(value).lower()
        if not isinstance(value, str | int | float | Decimal | datetime.date | datetime.time):
            field = f"{self.source(column)}.{next(iter(value), '')}" if isinstance(value, dict) else None
            raise UserError(
                f"{self.place}: '{column}' should be one text or number, not {value!r:.60}. Fix it, or name "
                + (f"a field by its dotted path, such as {field!r:.60}." if field else "another column.")
            )
        return str(value)


def _unread(record: Mapping[str, Any], prefix: str, sources: set[str]) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        path = f"{prefix}{key}"
        if fold(path) in sources:
            continue
        if not any(source.startswith(f"{fold(path)}.") for source in sources):
            yield path, value
        elif isinstance(parsed(value), dict):
            yield from _unread(parsed(value), f"{path}.", sources)


def missing_column(name: str, header: Sequence[str], place: str, parent: object = None) -> UserError:
    """`parent` is the cell that a dotted path starts from."""
    fields = parsed(parent)
    within = f", whose first step has {listed(list(map(str, fields)))}" if isinstance(fields, dict) else ""
    return UserError(
        f"{place}: there is no column '{name}'{within or ' among ' + listed(header)}. "
        "Add or rename it, or name the one to use in the task's settings."
    )


def listed(names: Sequence[str], most: int = 12) -> str:
    shown = [repr(name[:40]) for name in names[:most] if name]
    return ", ".join(shown + ["..."] * (len(names) > most)) or "its columns"


def is_empty(value: object) -> bool:
    if isinstance(value, str):
        return not value.strip()
    # pandas writes a missing value as NaN.
    return value is None or value == [] or (isinstance(value, float) and math.isnan(value))

"""One row of a table, and how its values read as text."""

import datetime
import math
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any, Self

from maskfront.errors import UserError


class SpeltFloat(float):
    """A JSON number that prints as it was written, so that version `3.10` does not become `3.1`."""

    __slots__ = ("_spelling",)
    _spelling: str

    def __new__(cls, spelling: str) -> Self:
        number = super().__new__(cls, spelling)
        number._spelling = spelling
        return number

    def __str__(self) -> str:
        return str(self._spelling)


class Row(Mapping[str, Any]):
    """Values under the names that the caller asked for. An optional column that is absent has no key."""

    __slots__ = ("_values", "place")

    def __init__(self, values: Mapping[str, Any], place: str) -> None:
        self._values = values
        self.place = place

    def __getitem__(self, column: str) -> Any:
        return self._values[column]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Row({self._values!r}, {self.place!r})"

    def is_empty(self, column: str) -> bool:
        return _is_empty(self._values.get(column))

    def text(self, column: str) -> str:
        """The column's one value as text. Anything else is an error that names the place."""
        return self._spell(self._values.get(column), column)

    def texts(self, column: str) -> list[str]:
        """As `text`, for a column that holds either one value or a list of them."""
        value = self._values.get(column)
        return [self._spell(each, column) for each in (value if value and type(value) is list else [value])]

    def _spell(self, value: object, column: str) -> str:
        if _is_empty(value):
            raise UserError(f"{self.place}: '{column}' is empty. Fill it in, or remove the row.")
        if isinstance(value, bool):
            return str(value).lower()
        if not isinstance(value, str | int | float | Decimal | datetime.date | datetime.time):
            raise UserError(
                f"{self.place}: '{column}' should be one text or number, not {value!r:.60}. "
                "Mend it, or name another column."
            )
        return str(value)


def _is_empty(value: object) -> bool:
    if isinstance(value, str):
        return not value.strip()
    # pandas writes a missing value as NaN.
    return value is None or value == [] or (isinstance(value, float) and math.isnan(value))

"""Tables and charts as plain data, which the page and each exported format then lay out."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import NamedTuple, Self

from maskfront.records.report.numbers import figure


class Spread(NamedTuple):
    """A figure over several seeds."""

    mean: float
    deviation: float | None
    """The sample standard deviation. None for a single seed."""

    @classmethod
    def of(cls, values: Iterable[float | None]) -> Self | None:
        known = [value for value in values if value is not None and math.isfinite(value)]
        return cls(fmean(known), stdev(known) if len(known) > 1 else None) if known else None


Value = str | float | Spread | None


@dataclass(frozen=True)
class Column:
    name: str
    decimals: int | None = None
    """By default a number has three significant digits."""
    group: str = ""
    """A heading that it shares with its neighbours."""

    @property
    def title(self) -> str:
        return f"{self.group}: {self.name}" if self.group else self.name

    def text(self, value: Value) -> str:
        if value is None or isinstance(value, str):
            return one_line(value or "")
        mean, deviation = value if isinstance(value, Spread) else (value, None)
        text = figure(mean) if self.decimals is None else f"{mean:z.{self.decimals}f}"
        if deviation is None:
            return text
        return f"{text} ± {deviation:.{len(text.partition('.')[2])}f}"


@dataclass(frozen=True)
class Table:
    name: str
    """Of its files."""
    caption: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Value]]

    @classmethod
    def of(cls, name: str, caption: str, rows: Sequence[dict[Column, Value]]) -> Self:
        """A column that any row has is in the table, and is empty in the other rows."""
        columns = list(dict.fromkeys(column for row in rows for column in row))
        return cls(name, caption, columns, [[row.get(column) for column in columns] for row in rows])

    @property
    def texts(self) -> list[list[str]]:
        return [
            [column.text(value) for column, value in zip(self.columns, row, strict=True)] for row in self.rows
        ]

    @property
    def are_numeric(self) -> list[bool]:
        return [not any(isinstance(row[at], str) for row in self.rows) for at in range(len(self.columns))]


@dataclass(frozen=True)
class Mark:
    x: float | str
    y: float
    x_bounds: tuple[float, float] | None = None
    y_bounds: tuple[float, float] | None = None

    @classmethod
    def of(cls, x: Spread | float | str, y: Spread) -> Self:
        """With bars of one standard deviation."""
        if isinstance(x, Spread):
            return cls(x.mean, y.mean, _bounds(x), _bounds(y))
        return cls(x, y.mean, None, _bounds(y))


def _bounds(spread: Spread) -> tuple[float, float] | None:
    return (
        None if spread.deviation is None else (spread.mean - spread.deviation, spread.mean + spread.deviation)
    )


@dataclass(frozen=True)
class Chart:
    name: str
    """Of its files."""
    title: str
    x_label: str
    y_label: str
    series: dict[str, list[Mark]] = field(default_factory=dict)
    has_lines: bool = False

    @property
    def is_logarithmic(self) -> bool:
        """Whether x spans so much that its small values would crowd together."""
        ends = [x for marks in self.series.values() for one in marks for x in one.x_bounds or [one.x]]
        numbers = [x for x in ends if not isinstance(x, str)]
        return bool(numbers) and len(numbers) == len(ends) and 0 < 16 * min(numbers) < max(numbers)


def one_line(text: str) -> str:
    """Without line breaks and control characters, which a table's row or an XML file cannot hold."""
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]+", " ", text).strip()

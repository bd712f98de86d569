"""What CSV files and worksheets share: a header that must be found, and rows of text cells below it."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from maskfront.errors import UserError
from maskfront.tasks.tables.columns import Columns, Match
from maskfront.tasks.tables.row import Row

HEADER_WITHIN = 50
"""Lines or rows."""
_TOTAL = re.compile(r"(grand |sub)?totals?:?", re.IGNORECASE)


@dataclass(frozen=True)
class HeaderLine:
    line: int
    names: list[str]

    def merit(self, columns: Columns) -> tuple[int, int, int, int]:
        found = columns.found_in(self.names)
        return len(found.intersection(columns.required)), min(len(found), 2), -self.line, len(self.names)


H = TypeVar("H", bound=HeaderLine)


def choose_header(candidates: Sequence[H], columns: Columns, origin: str, unit: str) -> H:
    """The first that has the wanted columns; else the likeliest, for the error to quote."""
    if not candidates:
        raise UserError(f"{origin} has no header in its first {HEADER_WITHIN} {unit}s. Add one on top.")
    header = max(candidates, key=lambda candidate: candidate.merit(columns))
    if candidates[0].line < header.line:
        warnings.warn(
            f"{origin}: the header is on {unit} {header.line}, so the text above it, from {unit} "
            f"{candidates[0].line}, is not read.",
            stacklevel=2,
        )
    return header


def rows_below(
    names: list[str], match: Match, records: Iterable[tuple[str, list[str]]], mend: str
) -> Iterator[Row]:
    """`records` holds each row's place and cells. `mend` is the advice for a row with too many."""
    positions = {column: names.index(column) for column in match.columns}
    named = max(index for index, name in enumerate(names, 1) if name)
    width = 0
    for place, cells in records:
        if cells == names:
            warnings.warn(f"{place}: the header is repeated here, and is not read as a row.", stacklevel=2)
            continue
        # Every row may end in a spare separator, but one that alone is longer has a cell split in two.
        width = width or max(len(cells), len(names))
        if len(cells) > width or any(cells[named:]):
            raise UserError(f"{place}: {len(cells)} cells, but the header names {named}. {mend}")
        if _TOTAL.fullmatch(cells[0]):
            warnings.warn(f"{place}: '{cells[0]}' is read as a row. Remove it if it is a sum.", stacklevel=2)
        cells += [""] * (named - len(cells))
        yield match.row({column: cells[position] for column, position in positions.items()}, place)


def without_blanks(
    records: Iterable[tuple[str, list[str]]], names: Sequence[str], columns: Columns
) -> Iterator[tuple[str, list[str]]]:
    """Leave out empty rows, unless the caller wants them and they can be a lone column's empty cells.

    A record with no cells at all is a blank line. Those after the last row never count.
    """
    keeps = columns.blank_rows and sum(map(bool, names)) == 1
    blanks: list[str] = []
    is_announced = False
    for place, cells in records:
        if keeps and not cells:
            blanks.append(place)
        elif keeps or any(map(str.strip, cells)):
            if blanks and not is_announced:
                warnings.warn(f"{blanks[0]} is blank. Such rows are read as empty cells.", stacklevel=2)
                is_announced = True
            yield from ((blank, [""]) for blank in blanks)
            blanks.clear()
            yield place, cells

"""CSV and TSV. The header is the row that names the wanted columns, and it settles the separator too."""

import csv
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from maskfront.errors import UserError
from maskfront.tasks.tables import limits
from maskfront.tasks.tables.columns import Columns
from maskfront.tasks.tables.row import Row

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
_HEADER_WITHIN_LINES, _HEADER_CHARACTERS = 50, 1 << 16
_LINE = re.compile(r".*\n|.+")
_TOTAL = re.compile(r"(grand |sub)?totals?:?", re.IGNORECASE)
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)


class _Record(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class _Header:
    line: int
    end: int
    """Where the rows start in the text."""
    names: list[str]
    separator: str


def read_delimited(text: str, origin: str, columns: Columns) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_BYTES))
    header = _find_header(text, origin, columns)
    if '"' not in text:  # Then each line is a row, and a long file is refused before it is parsed.
        limits.check_size(origin, rows=text.count("\n", header.end))
    matched = columns.match(header.names, f"{origin}, line {header.line}")
    positions = {name: header.names.index(column) for name, column in matched.items()}
    named = max(index for index, name in enumerate(header.names, 1) if name)
    quoted = not _quotes_are_text(text, header)
    width = 0
    for line, cells in _records(text, origin, header, quoted=quoted):
        place = f"{origin}, line {line}"
        if cells == header.names:
            warnings.warn(f"{place}: the header is repeated here, and is not read as a row.", stacklevel=2)
            continue
        # Every row may end in a spare separator, but one that alone is longer has a cell split in two.
        width = width or max(len(cells), len(header.names))
        if len(cells) > width or any(cells[named:]):
            raise UserError(
                f"{place}: {len(cells)} cells, but the header names {named}. "
                f"Put double quotes around a cell that holds {header.separator!r}, or name every column."
            )
        if _TOTAL.fullmatch(cells[0]):
            warnings.warn(f"{place}: '{cells[0]}' is read as a row. Remove it if it is a sum.", stacklevel=2)
        cells += [""] * (named - len(cells))
        yield Row({name: cells[position] for name, position in positions.items()}, place)


def _find_header(text: str, origin: str, columns: Columns) -> _Header:
    """The first line that has the wanted columns; else the likeliest, for the error to quote."""
    declared = _SEP_LINE.match(text)
    lines = islice(enumerate(_LINE.finditer(text), 1), 1 if declared else 0, _HEADER_WITHIN_LINES)
    candidates = [
        _Header(number, line.end(), names, separator if len(names) > 1 else _NO_SEPARATOR)
        for number, line in lines
        for separator in (declared[1] if declared else _SEPARATORS)
        if any(names := _split_header(line[0], separator))
    ]
    if not candidates:
        raise UserError(f"{origin} has no header in its first {_HEADER_WITHIN_LINES} lines. Add one on top.")

    def merit(header: _Header) -> tuple[int, bool, int, int]:
        found = columns.found_in(header.names)
        return len(found.intersection(columns.required)), bool(found), -header.line, len(header.names)

    header = max(candidates, key=merit)
    if (first := candidates[0].line) < header.line:
        warnings.warn(
            f"{origin}: the header is on line {header.line}, so the text above it, from line {first}, "
            "is not read.",
            stacklevel=2,
        )
    return header


def _split_header(line: str, separator: str) -> list[str]:
    with suppress(csv.Error, ValueError):
        reader = csv.reader([line[:_HEADER_CHARACTERS]], delimiter=separator, skipinitialspace=True)
        return [name.strip() for name in next(reader)]
    return []


def _quotes_are_text(text: str, header: _Header) -> bool:
    """Many TSV files and plain lists quote nothing, so that a `"` at the start of a cell is just text.

    That is so where each line is a whole row, and reading quotes as CSV does would fail or join rows.
    """
    if header.separator not in ("\t", _NO_SEPARATOR) or '"' not in text:
        return False
    widths = [line.count(header.separator) + 1 for line in _lines(text, header) if line.strip()]
    if set(widths) != {len(header.names)}:
        return False
    try:
        rows = sum(1 for _ in _records(text, "", header, quoted=True))
    except UserError:
        return header.separator == "\t" or all(line.count('"') % 2 == 0 for line in _lines(text, header))
    return header.separator == "\t" and rows < len(widths)


def _lines(text: str, header: _Header) -> Iterator[str]:
    return (line[0] for line in _LINE.finditer(text, header.end))


def _records(text: str, origin: str, header: _Header, *, quoted: bool) -> Iterator[_Record]:
    """The rows below the header, empty ones aside. A cell keeps its outer spaces only inside quotes."""
    consumed: list[str] = []

    def feed() -> Iterator[str]:
        inside_quotes = False
        for line in _lines(text, header):
            inside_quotes = (inside_quotes and bool(consumed)) != (line.count('"') % 2 == 1)
            consumed.append(line)
            # The strict reader refuses spaces after a row's closing quote.
            yield line if inside_quotes else line.rstrip(" \n") + "\n"

    reader = csv.reader(
        feed(),
        delimiter=header.separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    line = header.line + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield _Record(line, _trimmed(cells, "".join(consumed), header.separator))
            line += len(consumed)
            consumed.clear()
    except csv.Error as error:
        raise UserError(
            f"{origin}, line {line}: a quoted cell does not end where it should ({error}). "
            'Close the quote, and write a " inside a cell as "".'
        ) from None


def _trimmed(cells: list[str], source: str, separator: str) -> list[str]:
    """`csv` does not tell which cells were quoted, so the row's source text is asked."""
    trimmed = [cell.strip() for cell in cells]
    if trimmed == cells:
        return cells
    quoted = set(re.findall(rf'(?:^|{re.escape(separator)}) *+"((?:[^"]++|"")*+)"', source))
    return [
        cell if cell.replace('"', '""') in quoted else bare for cell, bare in zip(cells, trimmed, strict=True)
    ]

"""CSV and TSV. The header is the row that names the wanted columns, and it settles the separator too."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from maskfront.errors import UserError
from maskfront.tasks.tables import limits
from maskfront.tasks.tables.columns import Columns
from maskfront.tasks.tables.grid import HEADER_WITHIN, HeaderLine, choose_header, rows_below, without_blanks
from maskfront.tasks.tables.row import Row

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
_HEADER_CHARACTERS = 1 << 16
_LINE = re.compile(r".*\n|.+")
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)


@dataclass(frozen=True)
class _Header(HeaderLine):
    end: int
    """Where the rows start in the text."""
    separator: str


def read_delimited(text: str, origin: str, columns: Columns) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_BYTES))
    header = choose_header(_header_lines(text), columns, origin, "line")
    if '"' not in text:  # Then each line is a row, and a long file is refused before it is parsed.
        limits.check_size(origin, rows=text.count("\n", header.end))
    match = columns.match(header.names, f"{origin}, line {header.line}")
    records = _records(text, origin, header, quoted=not _quotes_are_text(text, header))
    mend = f"Put double quotes around a cell that holds {header.separator!r}, or name every column."
    return rows_below(header.names, match, without_blanks(records, header.names, columns), mend)


def has_header(text: str, columns: Columns) -> bool:
    """Whether the first line names a wanted column, or one near the top names two."""
    lines = _header_lines(text)
    return any(len(columns.found_in(line.names)) > (line.line > lines[0].line) for line in lines)


def _header_lines(text: str) -> list[_Header]:
    """Each line near the top, split at each separator."""
    declared = _SEP_LINE.match(text)
    lines = islice(enumerate(_LINE.finditer(text), 1), 1 if declared else 0, HEADER_WITHIN)
    return [
        _Header(number, names, line.end(), separator if len(names) > 1 else _NO_SEPARATOR)
        for number, line in lines
        for separator in (declared[1] if declared else _SEPARATORS)
        if any(names := _split_header(line[0], separator))
    ]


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
        rows = sum(any(map(str.strip, cells)) for _, cells in _records(text, "", header, quoted=True))
    except UserError:
        return header.separator == "\t" or all(line.count('"') % 2 == 0 for line in _lines(text, header))
    return header.separator == "\t" and rows < len(widths)


def _lines(text: str, header: _Header) -> Iterator[str]:
    return (line[0] for line in _LINE.finditer(text, header.end))


def _records(text: str, origin: str, header: _Header, *, quoted: bool) -> Iterator[tuple[str, list[str]]]:
    """The place and cells of each row below the header. Outer spaces are kept only inside quotes."""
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
            yield f"{origin}, line {line}", _trimmed(cells, "".join(consumed), header.separator)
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

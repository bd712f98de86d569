"""Tells what kind of table a source is, and hands it to the reader for that kind."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from maskfront.errors import UserError
from maskfront.storage.text import decode_text, read_at_most, read_bytes, without_fence
from maskfront.tasks.tables import limits
from maskfront.tasks.tables.arrow import read_dataset, read_parquet
from maskfront.tasks.tables.columns import Columns
from maskfront.tasks.tables.delimited import has_header, read_delimited
from maskfront.tasks.tables.json_rows import read_json
from maskfront.tasks.tables.row import Header, Row
from maskfront.tasks.tables.workbook import read_workbook

_JSON = {".json", ".jsonl", ".ndjson"}
_FILE_SUFFIXES = {*_JSON, ".csv", ".tsv", ".parquet", ".txt", ".gz", ".xls", ".xlsx", ".xlsm", ".zip"}
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_GZIP, _PARQUET, _ZIP, _OLD_WORKBOOK = b"\x1f\x8b", b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def read_table(
    source: str,
    columns: Sequence[str],
    *,
    optional: Sequence[str] = (),
    aliases: Mapping[str, Sequence[str]] | None = None,
    fallbacks: Mapping[str, Sequence[str]] | None = None,
    others: Callable[[str], bool] | None = None,
    blank_rows: bool = False,
    lines_as: str | None = None,
    config: str | None = None,
    split: str | None = None,
    sheet: str | None = None,
) -> list[Row]:
    """The rows of a CSV, TSV, JSON, JSON Lines, Parquet or Excel file, gzipped or not, or of a hub data set.

    Names match whatever their letter case and outer spaces, and `a.b` reaches into a nested value.

    Args:
        aliases: Other names for a column, of which the table may have one.
        fallbacks: Names or dotted paths to try in turn, if the table has no alias either.
        others: Says which further columns to keep, for `Row.others` and `Row.record`.
        blank_rows: In a table of one column, read a blank line as an empty cell.
        lines_as: Read a `.txt` file that has no header as this one column, with a row for each line.
        config, split: Choose within a data set. A file is read whole.
        sheet: Chooses within a workbook. By default it is the first that has the columns.
    """
    wanted = Columns(columns, optional, aliases or {}, fallbacks or {}, others, blank_rows)
    path = Path(source).expanduser()
    is_hub_id = _HUB_ID.fullmatch(source) and path.suffix.lower() not in _FILE_SUFFIXES
    if os.path.isdir(path) or (is_hub_id and not os.path.lexists(path)):  # noqa: PTH112 (Path's may raise)
        _refuse_sheet(sheet, source)
        return _collect(read_dataset(source, wanted, config, split), source)
    return _collect(_read_file(path, wanted, sheet, lines_as), path.name)


def read_lines(source: str, column: str) -> list[Row]:
    """A text file as a table of one column, with a row for each line that is not blank."""
    path = Path(source).expanduser()
    return _collect(_lines(_text(_contents(path), path.name), path.name, column), path.name)


def _lines(text: str, origin: str, column: str) -> Iterator[Row]:
    header, lines = Header([column], {}), enumerate(map(str.strip, text.split("\n")), 1)
    return (Row({column: line}, f"{origin}, line {number}", header) for number, line in lines if line)


def _read_file(path: Path, columns: Columns, sheet: str | None, lines_as: str | None) -> Iterable[Row]:
    data = _contents(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if data.startswith(_ZIP):
        return read_workbook(data, path.name, columns, sheet)
    _refuse_sheet(sheet, path.name)
    if data.startswith(_PARQUET) or suffix == ".parquet":
        return read_parquet(data, path.name, columns)
    text = _text(data, path.name)
    if suffix in _JSON or re.match(r'\s*(\[\s*)?\{\s*"', text):
        return read_json(text, path.name, columns)
    if lines_as and suffix == ".txt" and not has_header(text, columns):
        return _lines(text, path.name, lines_as)
    return read_delimited(text, path.name, columns)


def _refuse_sheet(sheet: str | None, origin: str) -> None:
    if sheet is not None:
        raise UserError(f"{origin} is no Excel workbook, so it has no sheet '{sheet}'. Remove `sheet`.")


def _contents(path: Path) -> bytes:
    data = read_bytes(path, max_bytes=limits.MAX_BYTES)
    if not data.startswith(_GZIP):
        return data
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            unpacked = read_at_most(file, limits.MAX_BYTES)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path.name} is not a whole gzip file ({error}). Copy it again.") from None
    if unpacked is None:
        raise limits.too_large(path.name)
    return unpacked


def _text(data: bytes, origin: str) -> str:
    if data.startswith(_OLD_WORKBOOK):
        raise UserError(
            f"{origin} is an .xls workbook, or has a password. Save the table as CSV UTF-8 or plain .xlsx."
        )
    text = without_fence(decode_text(data, origin))
    if not text or text.isspace():
        raise UserError(f"{origin} is empty. Give a file with at least one row.")
    limits.check_size(origin, lines=text.count("\n"))
    return text


def _collect(rows: Iterable[Row], origin: str) -> list[Row]:
    table = list(islice(rows, limits.MAX_ROWS + 1))
    limits.check_size(origin, rows=len(table))
    if not table:
        raise UserError(f"{origin} has no rows. Add at least one.")
    return table

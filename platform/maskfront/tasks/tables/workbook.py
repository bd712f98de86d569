"""Excel workbooks, read by openpyxl. Cells become text, as those of a CSV file are."""

import datetime
import io
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any

from maskfront.errors import UserError, suggest
from maskfront.tasks.tables import limits
from maskfront.tasks.tables.cells import fold
from maskfront.tasks.tables.columns import Columns
from maskfront.tasks.tables.grid import HEADER_WITHIN, HeaderLine, choose_header, rows_below, without_blanks
from maskfront.tasks.tables.row import Row, listed

_PLAIN_FORMATS = ("General", "0", "@")


def read_workbook(data: bytes, origin: str, columns: Columns, sheet_name: str | None) -> list[Row]:
    import openpyxl

    with _reading(origin):
        # `zipfile` unpacks no member beyond the size that it declares.
        size = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())
        limits.check_size(origin, size=size)
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
        with closing(book):
            sheet = _choose_sheet(book.worksheets, origin, columns, sheet_name)
            origin += f", sheet '{sheet.title}'" if len(book.worksheets) > 1 else ""
            header = choose_header(_header_lines(sheet), columns, origin, "row")
            match = columns.match(header.names, f"{origin}, row {header.line}")
            used = {header.names.index(column): column for column in match.read_columns}
            records = without_blanks(_records(sheet, origin, header, used), header.names, columns)
            rows = rows_below(header.names, match, records, "Name every column, or empty those cells.")
            return list(islice(rows, limits.MAX_ROWS + 1))


@contextmanager
def _reading(origin: str) -> Iterator[None]:
    try:
        yield
    except (UserError, UserWarning):
        raise
    except Exception as error:  # openpyxl passes on the errors of zipfile, zlib, XML and its own models.
        raise UserError(
            f"{origin} is not readable as an Excel workbook ({' '.join(str(error).split())[:200]}). "
            "Save the table as CSV UTF-8, or as .xlsx."
        ) from error


def _choose_sheet(sheets: Sequence[Any], origin: str, columns: Columns, name: str | None) -> Any:
    """The named one, or else the first of the visible ones that have most of the wanted columns."""
    if name is not None:
        named = [sheet for sheet in sheets if fold(sheet.title) == fold(name)]
        if not named:
            raise UserError(f"{origin} has no sheet '{name}'. {suggest(name, (one.title for one in sheets))}")
        return named[0]
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    merits = [max((line.merit(columns)[:2] for line in _header_lines(one)), default=()) for one in visible]
    first, *equals = (sheet for sheet, merit in zip(visible, merits, strict=True) if merit == max(merits))
    if equals and any(max(merits)):
        warnings.warn(
            f"{origin}: the sheet '{first.title}' is read, and not {listed([one.title for one in equals])}. "
            "Choose one with the task's `sheet`.",
            stacklevel=2,
        )
    return first


def _header_lines(sheet: Any) -> list[HeaderLine]:
    sheet.reset_dimensions()  # Some programs declare a size that leaves out rows.
    rows = enumerate(islice(sheet.iter_rows(), HEADER_WITHIN), 1)
    lines = (HeaderLine(number, [text.strip() for text in _texts(cells)]) for number, cells in rows)
    return [line for line in lines if line.names]


def _records(
    sheet: Any, origin: str, header: HeaderLine, used: dict[int, str]
) -> Iterator[tuple[str, list[str]]]:
    """`used` names the columns to check, by position."""
    sheet.reset_dimensions()
    announced, count = set[str](), 0
    for number, cells in enumerate(sheet.iter_rows(min_row=header.line + 1), header.line + 1):
        count += len(cells)
        limits.check_size(origin, lines=number, cells=count)
        place = f"{origin}, row {number}"
        for column, cell in ((column, cells[at]) for at, column in used.items() if at < len(cells)):
            if cell.data_type == "e":
                raise UserError(f"{place}: '{column}' holds the error {cell.value}. Fix its formula.")
            is_formatted = not isinstance(cell.value, str | None) and cell.number_format not in _PLAIN_FORMATS
            if is_formatted and column not in announced:
                announced.add(column)
                warnings.warn(
                    f"{place}: '{column}' is read as {_text(cell.value)}, without its format "
                    f"'{cell.number_format}'. If what Excel shows is meant, enter the column as text.",
                    stacklevel=2,
                )
        yield place, _texts(cells)


def _texts(cells: Sequence[Any]) -> list[str]:
    """Up to the last cell that is not empty."""
    last = max((index for index, cell in enumerate(cells) if cell.value not in (None, "")), default=-1)
    return [_text(cell.value) for cell in cells[: last + 1]]


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"  # Excel shows 15 digits, so 0.1 + 0.2 is 0.3.
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return "" if value is None else str(value).replace("_x000D_", "").replace("\r\n", "\n")

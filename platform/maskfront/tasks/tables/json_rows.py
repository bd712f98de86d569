"""JSON and JSON Lines, told apart by what the file holds and not by its name."""

import json
import re
from collections.abc import Iterator
from typing import Any

from maskfront.errors import UserError
from maskfront.tasks.messages import is_conversation
from maskfront.tasks.tables import limits
from maskfront.tasks.tables.cells import TOO_DEEP, check_storable, json_decoder
from maskfront.tasks.tables.columns import Columns
from maskfront.tasks.tables.row import Row

_GAP = re.compile(r"[\s,]*")


def read_json(text: str, origin: str, columns: Columns) -> Iterator[Row]:
    limits.check_size(origin, rows=text.count("\n{"))  # Refuses long JSON Lines before they are parsed.
    keys: tuple[str, ...] | None = None
    for place, record in _records(text, origin, columns):
        if not isinstance(record, dict):
            raise UserError(
                f'{place}: a row should be an object such as {{"prompt": "..."}}. '
                f"{record!r:.60} is not a JSON object."
            )
        if tuple(record) != keys:
            keys = tuple(record)
            matched = columns.match(keys, place)
        yield matched.row(record, place)


def _records(text: str, origin: str, columns: Columns) -> Iterator[tuple[str, Any]]:
    for place, value, alone in _values(text, origin):
        rows = _unwrap(value, columns) if alone and isinstance(value, dict) else None
        if rows is None:
            yield place, value
        else:
            yield from ((f"{origin}, row {number}", row) for number, row in enumerate(rows, 1))


def _unwrap(document: dict[str, Any], columns: Columns) -> list[Any] | None:
    """The rows of a file that is a single object, or None if that object is itself the only row."""
    values = list(document.values())
    if any(map(is_conversation, values)) and columns.found_in(document):
        return None
    if not columns.found_in(document, with_fallbacks=False):  # {"version": 1, "data": [{...}, {...}]}
        tables = [value for value in values if value and type(value) is list and type(value[0]) is dict]
        return tables[0] if len(tables) == 1 else None
    if all(type(value) is list and len(value) == len(values[0]) for value in values):  # A list per column.
        if all(isinstance(cell, int | float) for value in values for cell in value) and len(values) == 1:
            return None  # One prompt's token ids.
        return [dict(zip(document, cells, strict=True)) for cells in zip(*values, strict=True)]
    if all(type(value) is dict and value.keys() == values[0].keys() for value in values):  # pandas' default.
        return [{name: column[index] for name, column in document.items()} for index in values[0]]
    return None


def _values(text: str, origin: str) -> Iterator[tuple[str, Any, bool]]:
    """Each value of the top-level list or stream with its place, and whether it is all that the file holds.

    They are parsed one at a time, which gives each its line and lets go of unwanted columns early.
    """
    decoder = json_decoder()

    def skip_gap(position: int) -> int:
        gap = _GAP.match(text, position)
        return gap.end() if gap else position

    first = skip_gap(0)
    in_list = text.startswith("[", first)
    start = skip_gap(first + in_list)
    line, counted = 1, 0
    while start < len(text):
        line, counted = line + text.count("\n", counted, start), start
        place = f"{origin}, line {line}"
        if in_list and text[start] == "]":
            if skip_gap(start + 1) < len(text):
                raise UserError(f"{place}: more follows the end of the list. Make one list of all the rows.")
            return
        try:
            value, end = decoder.raw_decode(text, start)
            check_storable(value)
        except json.JSONDecodeError as error:
            since = f" in the value that starts on line {line}" if error.lineno > line else ""
            raise UserError(
                f"{origin}, line {error.lineno}: not valid JSON{since} "
                f"({error.msg.removesuffix(' at')} at column {error.colno}). {_mend(error)}"
            ) from None
        except RecursionError:
            raise UserError(f"{place}: {TOO_DEEP}") from None
        except ValueError as error:
            raise UserError(f"{place}: {error}") from None
        following = skip_gap(end)
        yield place, value, start == first and following == len(text)
        start = following
    if in_list:
        raise UserError(f"{origin}: the list is never closed, so the file may be cut short. Save it again.")


def _mend(error: json.JSONDecodeError) -> str:
    if error.doc.startswith(("//", "/*", "#"), error.pos):
        return "Remove the comment: JSON has none."
    if error.doc.startswith(("}", "]", ","), error.pos):
        return "Remove any comma before a closing bracket."
    if error.doc.startswith(("'", "\N{LEFT DOUBLE QUOTATION MARK}"), error.pos):
        return "Use straight double quotes."
    return "Fix it there."

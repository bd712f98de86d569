"""Reads a table of outputs that were made elsewhere, for `maskfront score`."""

import json
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from maskfront.tasks.prompts import PROMPT_NAMES, PROMPT_PATHS, reply_in
from maskfront.tasks.tables import Row, read_table

_OUTPUT_NAMES = (
    "prediction",
    "generation",
    "generated_text",
    "model_output",
    "completion",
    "response",
    "text",
)
_PROMPT_NAMES = (*(name for name in PROMPT_NAMES if name != "text"), *PROMPT_PATHS, "input_text", "text")
"""`text` comes last, since `generate` writes the output there, and renames a row's own `input_text`."""
_OF_GENERATE = {"ids", "text", "passes"}
"""Keys that mark a row of `maskfront generate --json`."""


def read_outputs(
    source: str,
    column: str | None,
    optional: Sequence[str] = (),
    *,
    others: Callable[[str], bool] = lambda name: False,
    **where: Any,
) -> list[tuple[Row, str]]:
    """Each row, with `prompt` and those of `optional` that it has, and its output. An empty one counts.

    `column` is the one with the outputs, if the user has named it. `where` is passed on to `read_table`.
    """
    wanted = column or "output"
    rows = read_table(
        source,
        [wanted],
        optional=list(dict.fromkeys(["prompt", *optional, "text"])),
        fallbacks={"prompt": _PROMPT_NAMES} | ({} if column else {wanted: _OUTPUT_NAMES}),
        others=others,
        blank_rows=True,
        **where,
    )
    if not column and all(_OF_GENERATE.issubset(row.header.names) for row in rows):
        wanted = "text"
    elif not column and (graded := rows[0].source(wanted)).strip().lower() != wanted:
        warnings.warn(
            f"{rows[0].place}: there is no column 'output', so '{graded}' is graded. "
            "Name another with --output-column.",
            stacklevel=2,
        )
    return [(_without(row, row.source(wanted)), _output(row, wanted)) for row in rows]


def _without(row: Row, source: str) -> Row:
    """An output must not serve as its own answer."""
    values = {name: value for name, value in row.items() if row.source(name) != source}
    return Row(values, row.place, row.header, row.record)


def _output(row: Row, column: str) -> str:
    value, reply = row[column], reply_in(row, column)
    if reply is not None:
        return reply
    if isinstance(value, dict | list) and value:
        return json.dumps(value, ensure_ascii=False, default=str)
    return value if isinstance(value, str) else "" if row.is_empty(column) else str(value)

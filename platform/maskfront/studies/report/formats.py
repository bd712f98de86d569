"""Writes a table as CSV, Markdown or LaTeX. In each, users' text stays text."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import groupby

from maskfront.studies.report.content import Spread, Table, Value, one_line

_LONGEST_LINE = 44
"""The characters that fit a wrapped column in LaTeX."""
_LATEX = {
    **{character: "\\" + character for character in "{}$&#_%"},
    # After a row's end, LaTeX would take a bracket or a star as an option.
    **{character: "{" + character + "}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "±": r"$\pm$",
}


def as_csv(table: Table) -> str:
    """Numbers in full. A figure over several seeds takes a second column, for its standard deviation."""
    has_spread = [
        any(isinstance(value := row[at], Spread) and value.deviation is not None for row in table.rows)
        for at in range(len(table.columns))
    ]

    def cells(row: Iterable[Value]) -> Iterator[str | float | None]:
        for value, is_double in zip(row, has_spread, strict=True):
            yield from (value if isinstance(value, Spread) else (value, None))[: 1 + is_double]

    titles = [
        column.title + suffix
        for column, is_double in zip(table.columns, has_spread, strict=True)
        for suffix in ("", " sd")[: 1 + is_double]
    ]
    file = io.StringIO()
    # Quoted, a text stays one cell in a spreadsheet that also splits at semicolons.
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_csv_cell, row) for row in (titles, *map(cells, table.rows)))
    return file.getvalue()


def _csv_cell(value: str | float | None) -> str | float:
    """A text that a spreadsheet would run as a formula gets an apostrophe in front."""
    if not isinstance(value, str):
        return value if value is not None and math.isfinite(value) else ""
    text = one_line(value)
    return f"'{text}" if unicodedata.normalize("NFKC", text).startswith(tuple("=+-@")) else text


def as_markdown(table: Table) -> str:
    head = [_markdown(column.title) for column in table.columns]
    rule = ["---:" if is_numeric else "---" for is_numeric in table.are_numeric]
    rows = ([_markdown(text) for text in row] for row in table.texts)
    lines = (f"| {' | '.join(cells)} |\n" for cells in (head, rule, *rows))
    return f"{''.join(lines)}\nTable: {_markdown(table.caption)}\n"


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~&$^@]|:(?=\S)|(?<=www)\.", r"\\\g<0>", one_line(text))


def as_latex(table: Table) -> str:
    """A `table` to `\\input`. Long texts are wrapped, and it is scaled down if it is still too wide."""

    def line(texts: Iterable[str]) -> str:
        return " & ".join(map(_latex, texts)) + r" \\"

    texts = table.texts
    alignment = "".join(
        "r" if is_numeric else "p{20em}" if any(len(row[at]) > _LONGEST_LINE for row in texts) else "l"
        for at, is_numeric in enumerate(table.are_numeric)
    )
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table*}",
        r"\centering\small",
        rf"\caption{{{_latex(table.caption)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        *_latex_groups(table),
        line(column.name for column in table.columns),
        r"\midrule",
        *map(line, texts),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _latex_groups(table: Table) -> list[str]:
    heads, rules, first = [], [], 1
    for group, columns in groupby(table.columns, key=lambda column: column.group):
        width = len(list(columns))
        heads.append(rf"\multicolumn{{{width}}}{{c}}{{{_latex(group)}}}")
        rules += [rf"\cmidrule(lr){{{first}-{first + width - 1}}}"] * bool(group)
        first += width
    return [" & ".join(heads) + r" \\", " ".join(rules)] if rules else []


def _latex(text: str) -> str:
    escaped = "".join(_LATEX.get(character, character) for character in one_line(text))
    return re.sub(r"-(?=-)", "-{}", escaped)  # Two would become a dash.

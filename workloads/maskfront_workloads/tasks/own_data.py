"""Tasks on the user's own prompts and answers. They differ only in how an output is marked."""

import json
import re
import unicodedata
import warnings
from collections.abc import Sequence
from decimal import Decimal
from typing import Annotated, Any, Literal

import pydantic

from maskfront.errors import UserError
from maskfront.tasks import (
    Item,
    Row,
    Scorer,
)
from maskfront_workloads.tasks import answers
from maskfront_workloads.tasks.answer_table import ANSWER_NAMES as ANSWER_NAMES
from maskfront_workloads.tasks.answer_table import Marker as Marker
from maskfront_workloads.tasks.answer_table import OneByOne, OwnData, accepted_answers
from maskfront_workloads.tasks.extraction.number import NUMBER_CORRECTIONS, final_number
from maskfront_workloads.tasks.prompt_table import Text
from maskfront_workloads.tasks.user_function import FunctionName, UserFunction

# The curly quotes, dashes and no-break spaces that spreadsheets put in for what the user typed.
_AUTOCORRECTED = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014\u00a0\u202f", "''\"\"--  ")


class TextComparison(OwnData):
    ignore_case: bool = False
    normalise: bool = False
    """Also ignore punctuation, English articles and spacing. That makes `-1.5` equal to `15`."""

    def is_accepted(self, item: Item, text: str) -> bool:
        return self._canonical(text) in map(self._canonical, accepted_answers(item))

    def _canonical(self, text: str) -> str:
        if self.normalise:
            return answers.normalise(text)
        plain = unicodedata.normalize("NFC", text).translate(_AUTOCORRECTED).strip()
        return plain.casefold() if self.ignore_case else plain


class ExactMatch(TextComparison):
    """The whole output, outer spaces aside, is an accepted answer."""

    def mark(self, item: Item, output: str) -> float | None:
        return float(self.is_accepted(item, output)) if output else None


class F1(OwnData):
    """The overlap of words between the output and the closest accepted answer."""

    def mark(self, item: Item, output: str) -> float | None:
        return max(answers.token_f1(output, answer) for answer in accepted_answers(item)) if output else None


class Number(OwnData):
    """The number that the output marks as its answer, or else its last, is an accepted answer."""

    tolerance: float = pydantic.Field(0, ge=0)
    relative_tolerance: float = pydantic.Field(0, ge=0, lt=1)
    decimal_mark: Literal[".", ","] | None = None
    """In the answer column's text. Outputs are always read with a decimal point."""

    scorer_corrections = NUMBER_CORRECTIONS

    def with_answers(self, rows: Sequence[Row]) -> list[Row]:
        rows = super().with_answers(rows)
        cells = ((row.place, text) for row in rows for text in row.texts(self.answer_key))
        doubtful = (cell for cell in cells if re.fullmatch(r"\W*[1-9]\d{0,2},\d{3}\W*", cell[1]))
        if self.decimal_mark is None and (first := next(doubtful, None)):
            warnings.warn(
                f"{first[0]}: the comma in '{first[1]}' is read as grouping thousands. "
                'Set `decimal_mark` to "," if it marks decimals, or to "." to confirm.',
                stacklevel=2,
            )
        return rows

    def answer_in(self, reply: str) -> Decimal | str:
        if answers.parse_number(reply) is not None:
            return reply
        number = final_number(reply)
        return reply if number is None or number.is_nan() else number

    def reference(self, row: Row) -> list[str]:
        accepted = super().reference(row)
        cell = row[self.answer_key]
        if self.decimal_mark == "," and isinstance(cell[0] if isinstance(cell, list) else cell, str):
            accepted = [text.translate(str.maketrans(",.", ".,")) for text in accepted]
        return [f"{_number(text, row.place):f}" for text in accepted]

    def mark(self, item: Item, output: str) -> float | None:
        given = final_number(output)
        if given is None:
            return None
        if given.is_nan():
            return 0.0
        absolute, relative = Decimal(str(self.tolerance)), Decimal(str(self.relative_tolerance))
        wanted = (_number(text, item.place) for text in accepted_answers(item))
        return float(any(abs(given - number) <= max(absolute, relative * abs(number)) for number in wanted))


def _number(text: str, place: str) -> Decimal:
    number = answers.parse_number(text)
    if number is None:
        raise UserError(
            f"{place or 'an item'}: the answer {text!r:.60} is not a number. Write it as in -1234.5, "
            "check `decimal_mark` if it has a comma, or use the task exact_match."
        )
    return number


def _compiling(pattern: str) -> str:
    if fault := _fault_of(pattern):
        raise ValueError(fault)
    return pattern


RegularExpression = Annotated[Text, pydantic.AfterValidator(_compiling)]


def last_match(pattern: str, text: str, flags: re.RegexFlag = re.NOFLAG) -> str | None:
    """Of the last match that is not empty: the first group that took part, or else all of it."""
    matches = [match for match in re.finditer(pattern, text, flags) if match[0]]
    if not matches:
        return None
    return next((group for group in matches[-1].groups() if group is not None), matches[-1][0])


class Pattern(TextComparison):
    """`pattern` finds the answer in the output. Without it, each row's answer is a pattern to find."""

    pattern: RegularExpression | None = None
    """Its last match counts: the first group that took part, or else the whole match."""

    @property
    def needs_answers(self) -> bool:
        return self.pattern is None

    def answer_in(self, reply: str) -> str:
        flags = re.IGNORECASE if self.ignore_case else re.NOFLAG
        return (last_match(self.pattern, reply, flags) or reply) if self.pattern else re.escape(reply)

    def reference(self, row: Row) -> list[str] | None:
        if self.answer_key not in row:
            return None
        accepted = super().reference(row)
        if self.pattern is None and (fault := next(filter(None, map(_fault_of, accepted)), None)):
            raise UserError(f"{row.place}: {fault}")
        return accepted

    def mark(self, item: Item, output: str) -> float | None:
        flags = re.IGNORECASE if self.ignore_case else re.NOFLAG
        if self.pattern is None:
            return (
                float(any(re.search(each, output, flags) for each in accepted_answers(item)))
                if output
                else None
            )
        found = last_match(self.pattern, output, flags)
        if found is None:
            return None
        return float(item.reference is None or self.is_accepted(item, found))

    def ideal_output(self, item: Item) -> None:
        """No text that matches follows from a pattern."""

    def shot_answer(self, item: Item) -> str | None:
        """An answer in which `pattern` finds nothing would teach the model a form that scores 0."""
        if self.pattern is None or item.reference is None:
            return None
        return next((answer for answer in accepted_answers(item) if self.mark(item, answer)), None)


def _fault_of(pattern: str) -> str | None:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        return f"{pattern!r:.60} is not a regular expression ({error}). Put \\ before a literal symbol."
    return None


class Function(OwnData):
    """The user's own function marks each output."""

    function: FunctionName

    reads_answers = False

    @property
    def needs_answers(self) -> bool:
        return False

    @property
    def isolation(self) -> Literal["process"]:
        """Nothing says how long the user's code takes, or what it waits for."""
        return "process"

    def reference(self, row: Row) -> Any:
        if row.is_empty(self.answer_key):
            return None
        if self.answer_separator:
            return super().reference(row)
        return json.loads(json.dumps(row[self.answer_key], default=str))

    def scorer(self) -> Scorer:
        return OneByOne(UserFunction(self.function), self.stop, finds_answers=False)

    def ideal_output(self, item: Item) -> None:
        """Only the function knows what it wants."""

    def shot_answer(self, item: Item) -> str | None:
        answer = item.reference[0] if item.reference and self.answer_separator else item.reference
        return answer if answer is None or isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)

    def scorer_source(self) -> bytes:
        return super().scorer_source() + UserFunction(self.function).source()

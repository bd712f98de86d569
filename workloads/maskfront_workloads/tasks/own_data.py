"""Tasks on the user's own prompts and answers. They differ only in how an output is marked."""

import json
import re
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic

from maskfront.config.settings import SettingError
from maskfront.errors import UserError
from maskfront.fingerprints import fingerprint, item_id
from maskfront.tasks import (
    Item,
    Pools,
    PromptTemplate,
    Row,
    Score,
    Scorer,
    last_reply,
    read_outputs,
    reply_in,
)
from maskfront_workloads.tasks import answers
from maskfront_workloads.tasks.extraction.number import NUMBER_CORRECTIONS, final_number
from maskfront_workloads.tasks.prompt_table import PromptTable, Shot, Text
from maskfront_workloads.tasks.user_function import FunctionName, UserFunction

ANSWER_NAMES = (
    *("answers", "reference", "references", "target", "targets", "label"),
    *("expected", "output", "completion", "response", "solution"),
)
_PLURALS = ("answers", "references", "targets", "labels", "solutions", "aliases")

# The curly quotes, dashes and no-break spaces that spreadsheets put in for what the user typed.
_AUTOCORRECTED = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014\u00a0\u202f", "''\"\"--  ")

Marker = Callable[[Item, str], float | None]
"""An output's quality, or None if no answer can be found in it."""


class OneByOne(Scorer):
    def __init__(self, mark: Marker, stop: Sequence[str], *, finds_answers: bool = True) -> None:
        self._mark = mark
        self._stop = stop
        self._finds_answers = finds_answers

    def score(self, items: Sequence[Item], outputs: Sequence[str]) -> list[Score]:
        pairs = zip(items, outputs, strict=True)
        marks = (self._mark(item, answers.cut(output, self._stop).strip()) for item, output in pairs)
        if not self._finds_answers:
            return [{"quality": mark or 0.0} for mark in marks]
        return [{"quality": mark or 0.0, "unreadable": float(mark is None)} for mark in marks]


def _is_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, str | int | float) for each in value)


def _is_texts(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(each, str) for each in value)


def _one_or_more(value: object) -> object:
    return (value,) if isinstance(value, str) else value


class OwnData(PromptTable):
    """A row's answer may be a list of accepted answers, of which the best counts."""

    answer_column: Text | None = None
    answer_separator: Text | None = None
    """Splits a cell into several accepted answers, for formats that have no lists."""
    stop: Annotated[tuple[Text, ...], pydantic.BeforeValidator(_one_or_more)] = ()
    """An output is marked up to the first of these."""
    shots: int | tuple[dict[str, Any], ...] | None = None
    """Worked examples before every prompt: how many to draw from the table, or rows written out."""

    reads_answers: ClassVar[bool] = True
    """False if the scorer gets each answer's cell as the file has it."""

    @pydantic.field_validator("shots", mode="before")
    @classmethod
    def _a_count_or_rows(cls, shots: object) -> object:
        is_count = type(shots) is int and shots >= 0
        are_rows = isinstance(shots, list | tuple) and all(isinstance(row, dict) for row in shots)
        if not (shots is None or is_count or are_rows):
            raise ValueError("should be a count, or a list of rows such as {prompt: 2 + 2, answer: 4}.")
        return shots

    @pydantic.model_validator(mode="after")
    def _check_written_shots(self) -> Self:
        wanted = [*self.prompt_columns, self.answer_key]
        for index, row in enumerate(self.shots if isinstance(self.shots, tuple) else ()):
            if set(row) != set(wanted):
                raise SettingError(f"give it just the keys {', '.join(wanted)}.", "shots", index)
            for key, value in row.items():
                # YAML would turn 3.10 into 3.1, and the model would be shown that.
                if type(value) not in (str, int):
                    raise SettingError("should be text. Put it in quotes.", "shots", index, key)
        return self

    @pydantic.model_validator(mode="after")
    def _keep_the_answer_out_of_the_prompt(self) -> Self:
        if self.answer_key.casefold() in map(str.casefold, self.prompt_columns):
            key = "template" if self.template else "prompt_column"
            raise SettingError(f"it would show the model '{self.answer_key}', the answer column.", key)
        return self

    @property
    def answer_key(self) -> str:
        return self.answer_column or "answer"

    @property
    def needs_answers(self) -> bool:
        return True

    @property
    def aliases(self) -> dict[str, Sequence[str]]:
        taken = {column.casefold() for column in self.prompt_columns}
        free = [name for name in ANSWER_NAMES if name not in taken]
        return super().aliases | ({} if self.answer_column else {"answer": free})

    def rows(self, source: str, split: str | None) -> list[Row]:
        rows = self.with_answers(self.read(source, split, [self.answer_key]))
        if not any(self.answer_key in row for row in rows):
            warnings.warn(f"{source} has no answer column, so outputs are marked without one.", stacklevel=2)
        return rows

    def load_outputs(self, source: str, column: str | None) -> list[tuple[Item, str]]:
        """The answers are found as in a sweep, except that `reference` serves for any `answer_column`."""
        key = self.answer_key
        names = [key, "reference"] if self.answer_column else ["reference", key, *self.aliases["answer"]]
        wanted = [*names, *self.prompt_columns, *self.further_columns]
        graded = read_outputs(source, column, wanted, others=self.keeps, sheet=self.sheet)
        first = graded[0][0]
        if not self.answer_column and key in first and "reference" in first:
            warnings.warn(
                f"{first.place}: the answers are taken from '{first.source('reference')}'. For those in "
                f"'{first.source(key)}', set `answer_column`.",
                stacklevel=2,
            )
        rows = self.with_answers([self._with_answer_from(names, row) for row, _ in graded])
        return [
            (Item(self.graded_prompt(row), self._graded_reference(row), place=row.place), output)
            for row, (_, output) in zip(rows, graded, strict=True)
        ]

    def _with_answer_from(self, names: Sequence[str], row: Row) -> Row:
        present = [name for name in dict.fromkeys(names) if name in row]
        if len(present) > 1 and present[0] not in names[:2]:
            raise UserError(
                f"{row.place}: the columns {', '.join(map(repr, present))} could each be the answer. "
                "Name the one to use with `answer_column`."
            )
        return row.renamed(present[0], self.answer_key) if present else row

    def _graded_reference(self, row: Row) -> Any:
        return None if row.get(self.answer_key) is None and not self.needs_answers else self.reference(row)

    def with_answers(self, rows: Sequence[Row]) -> list[Row]:
        """The rows with their answers in the answer column, as one value or a list."""
        answered = [self._with_answer(row) for row in rows]
        key = self.answer_key
        spelt = (row for row in answered if isinstance(row.get(key), str) and _is_texts(row.parsed(key)))
        first = next(spelt, None) if self.reads_answers and not self.answer_separator else None
        if first:
            warnings.warn(
                f"{first.place}: '{first.source(key)}' looks like a list, but is read as one text. "
                "If it holds several accepted answers, name the column `answers`.",
                stacklevel=2,
            )
        return answered

    def _with_answer(self, row: Row) -> Row:
        key = self.answer_key
        is_named = self.answer_column is not None
        reply = None if self.template or is_named else last_reply(row, self.prompt_column or "prompt")
        if reply is not None and not row.is_empty(key):
            raise UserError(
                f"{row.place}: the messages end with a reply, and '{row.source(key)}' holds an answer too. "
                "Remove the column, or choose it with `answer_column`."
            )
        if reply is None and (self.needs_answers or is_named):
            row.require(key)
        if reply is None and self.reads_answers:
            reply = reply_in(row, key)
        if reply is not None:
            return row.updated({key: self.answer_in(reply)})
        is_plural = row.source(key).strip().lower().endswith(_PLURALS)
        if self.reads_answers and is_plural and not self.answer_separator and _is_list(row.parsed(key)):
            return row.updated({key: row.parsed(key)})
        return row

    def answer_in(self, reply: str) -> Any:
        """The answer that a reply in the table stands for."""
        return reply

    def reference(self, row: Row) -> Any:
        cells = row.texts(self.answer_key)
        if self.answer_separator:
            cells = [part for cell in cells for part in cell.split(self.answer_separator)]
        accepted = [cell.strip() for cell in cells if cell.strip()]
        if not accepted:
            raise UserError(f"{row.place}: '{self.answer_key}' holds no answer. Fill it in.")
        return accepted

    def prompt_template(self, *, chat: bool, seed: int) -> PromptTemplate:
        return super().prompt_template(chat=chat, seed=seed).model_copy(update={"stop": self.stop})

    def choose_shots(self, seed: int, questions: Callable[[], Pools]) -> list[Shot]:
        if not self.shots:
            return []
        if isinstance(self.shots, int):
            return self._draw_shots(self.shots, seed, questions())
        rows = [Row(row, f"task.shots.{index}") for index, row in enumerate(self.shots)]
        return [(str(self.question(row, self.template_columns)), row.text(self.answer_key)) for row in rows]

    def _draw_shots(self, count: int, seed: int, questions: Pools) -> list[Shot]:
        """From the training items if there are any. The order of the rows does not matter."""
        pool = questions.train or questions.test
        usable: dict[str, Shot] = {}
        for item in pool:
            turns = [item.prompt] if isinstance(item.prompt, str) else [one["content"] for one in item.prompt]
            if len(turns) == 1 and turns[0] and (answer := self.shot_answer(item)):
                usable.setdefault(item_id(item.prompt), (turns[0], answer))
        if count > len(usable) or count >= len({item_id(item.prompt) for item in pool}):
            raise UserError(
                f"task.shots: {count} are wanted, with items left over, but {len(usable)} of the "
                f"{len(pool)} rows have their own text prompt and an answer that can be shown as a reply. "
                "Lower it, or write the shots out as a list."
            )
        order = sorted(usable, key=lambda id_: fingerprint("shots", seed, id_))
        return [usable[id_] for id_ in order[:count]]

    def shot_answer(self, item: Item) -> str | None:
        """The reply to show for an item as a shot, if its answer is one."""
        return self.ideal_output(item)

    def mark(self, item: Item, output: str) -> float | None:
        raise NotImplementedError

    def scorer(self) -> Scorer:
        return OneByOne(self.mark, self.stop)

    def ideal_output(self, item: Item) -> str | None:
        return _accepted(item)[0]


def _accepted(item: Item) -> list[str]:
    """An item that was made by hand may have a lone text or number as its reference."""
    return Row({"reference": item.reference}, item.place or "an item").texts("reference")


class TextComparison(OwnData):
    ignore_case: bool = False
    normalise: bool = False
    """Also ignore punctuation, English articles and spacing. That makes `-1.5` equal to `15`."""

    def is_accepted(self, item: Item, text: str) -> bool:
        return self._canonical(text) in map(self._canonical, _accepted(item))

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
        return max(answers.token_f1(output, answer) for answer in _accepted(item)) if output else None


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
        wanted = (_number(text, item.place) for text in _accepted(item))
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
            return float(any(re.search(each, output, flags) for each in _accepted(item))) if output else None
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
        return next((answer for answer in _accepted(item) if self.mark(item, answer)), None)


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

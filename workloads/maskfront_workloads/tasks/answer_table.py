"""The base of the tasks that read the user's prompts together with their answers."""

import warnings
from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar, Self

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
from maskfront_workloads.tasks.prompt_table import PromptTable, Shot, Text

ANSWER_NAMES = (
    *("answers", "reference", "references", "target", "targets", "label"),
    *("expected", "output", "completion", "response", "solution"),
)
_PLURALS = ("answers", "references", "targets", "labels", "solutions", "aliases")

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
        return accepted_answers(item)[0]


def accepted_answers(item: Item) -> list[str]:
    """An item that was made by hand may have a lone text or number as its reference."""
    return Row({"reference": item.reference}, item.place or "an item").texts("reference")

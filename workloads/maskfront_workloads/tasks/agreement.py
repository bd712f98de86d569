"""The task for prompts without answers: an output is as good as it agrees with the baseline's."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Literal, Self

import pydantic

from maskfront.config.settings import SettingError
from maskfront.errors import UserError
from maskfront.tasks import Item, Row, Score, Scorer, read_outputs, reply_in
from maskfront_workloads.tasks import answers
from maskfront_workloads.tasks.answer_table import OwnData
from maskfront_workloads.tasks.extraction.number import final_number
from maskfront_workloads.tasks.own_data import RegularExpression, last_match
from maskfront_workloads.tasks.user_function import FunctionName, UserFunction


class Agreement(OwnData):
    """Each output is scored against the baseline's own on that prompt."""

    by: Literal["exact", "f1", "number"] = "exact"
    """The same text, the overlap of words, or the same final number."""
    pattern: RegularExpression | None = None
    """Only its last match in each output is compared."""
    function: FunctionName | None = None
    """Called with an output and the baseline's, in place of `by` and `pattern`."""

    compares_with_baseline = True

    @pydantic.model_validator(mode="after")
    def _check_agreement_keys(self) -> Self:
        if self.function and (self.pattern or self.by != "exact"):
            raise SettingError("it does the comparing, so remove `by` and `pattern`.", "function")
        for key in ("answer_column", "answer_separator"):
            if getattr(self, key):
                raise SettingError("the baseline's outputs are the answers here. Remove this key.", key)
        if self.shots and isinstance(self.shots, int):
            raise SettingError("there are no answers to draw shots with. Write them out as a list.", "shots")
        return self

    @property
    def isolation(self) -> Literal["none", "process"]:
        return "process" if self.function else "none"

    def rows(self, source: str, split: str | None) -> list[Row]:
        return self.read(source, split)

    def usable(self, rows: Sequence[Row]) -> Sequence[Row]:
        """A log also holds requests with images, tool calls or no prompt. They are left out."""
        kept, faults, columns = [], [], self.template_columns
        for row in rows:
            try:
                self.question(row, columns)
                kept.append(row)
            except UserError as fault:
                faults.append(str(fault))
        if len(faults) > len(kept):
            raise UserError(f"{faults[0]} Only {len(kept):,} of the {len(rows):,} rows can be read.")
        if faults:
            warnings.warn(
                f"{len(faults):,} of {len(rows):,} rows are left out. The first: {faults[0]}", stacklevel=2
            )
        return kept

    def reference(self, row: Row) -> None:
        """The sweep supplies it."""

    def ideal_output(self, item: Item) -> None:
        """It is known only once the baseline has run."""

    def load_outputs(self, source: str, column: str | None) -> list[tuple[Item, str]]:
        """The baseline's outputs are in the column `reference`, and may be empty."""
        graded = []
        for row, output in read_outputs(
            source, column, ["reference", *self.prompt_columns], sheet=self.sheet
        ):
            row.require("reference")
            kept = reply_in(row, "reference")
            if kept is None:
                kept = "" if row.is_empty("reference") else row.text("reference")
            graded.append((Item(self.graded_prompt(row), kept, place=row.place), output))
        return graded

    def scorer(self) -> Scorer:
        return _AgainstBaseline(self)

    def scorer_source(self) -> bytes:
        return super().scorer_source() + (UserFunction(self.function).source() if self.function else b"")


class _AgainstBaseline(Scorer):
    """Both outputs are cut at `stop`, and lose their outer spaces."""

    def __init__(self, task: Agreement) -> None:
        self._task = task
        self._function = UserFunction(task.function) if task.function else None

    def score(self, items: Sequence[Item], outputs: Sequence[str]) -> list[Score]:
        return [self._score(item, output) for item, output in zip(items, outputs, strict=True)]

    def _score(self, item: Item, output: str) -> Score:
        output, kept = (answers.cut(text, self._task.stop).strip() for text in (output, item.reference))
        if self._function:
            return {"quality": self._function(replace(item, reference=kept), output)}
        ours, theirs = self._answer(output), self._answer(kept)
        if output == kept or ours is None or theirs is None:
            quality = float(output == kept)  # Two texts that hold no answer do not thereby agree.
        elif self._task.by == "f1":
            quality = answers.token_f1(str(ours), str(theirs))
        else:
            quality = float(ours == theirs)
        if self._task.pattern or self._task.by == "number":
            return {"quality": quality, "unreadable": float(ours is None)}
        return {"quality": quality}  # Whole texts are compared, so an empty one is as readable as any.

    def _answer(self, text: str) -> str | Decimal | None:
        found = last_match(self._task.pattern, text) if self._task.pattern else text
        if not found:
            return None
        if self._task.by != "number":
            return found.strip()
        number = final_number(found)
        return None if number is None or number.is_nan() else number

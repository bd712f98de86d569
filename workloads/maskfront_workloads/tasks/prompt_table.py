"""The base of the tasks that take their prompts from a table of the user's."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic

from maskfront.backbones.tokenizer import Prompt
from maskfront.config.settings import SettingError
from maskfront.errors import UserError
from maskfront.fingerprints import item_id
from maskfront.tasks import (
    PROMPT_NAMES,
    Item,
    NearbyPath,
    Pools,
    PromptTemplate,
    Row,
    Task,
    prompt_of,
    read_outputs,
    read_prompts,
    warn_of_unused,
)

Text = Annotated[str, pydantic.Field(min_length=1)]
Shot = tuple[str, str]
"""A question and its answer."""


class PromptTable(Task):
    data: NearbyPath | None = None
    """A file or a hub data set. Only grading existing outputs works without one."""
    config: Text | None = None
    split: Text | None = None
    sheet: Text | None = None
    """Of the workbook that `data` names."""
    train_data: NearbyPath | None = None
    """Items for the search, which leaves all of `data` for the holdout."""
    train_split: Text | None = None
    """The same, as a split of `train_data` or else of `data`."""
    prompt_column: Text | None = None
    template: Text | None = None
    """A prompt with `{column}` fields. `{{` and `}}` are plain braces."""
    system: Text | None = None
    """A system message before every prompt. Without a chat format it is the first paragraph."""

    @pydantic.model_validator(mode="after")
    def _check_table_keys(self) -> Self:
        if self.template and self.prompt_column:
            raise SettingError("give either `template` or `prompt_column`, not both.", "template")
        if self.template and not self.template_columns:
            raise SettingError("it names no column. Add a field such as {question}.", "template")
        if quoted := [column for column in self.template_columns if '"' in column]:
            raise SettingError(f"{{{quoted[0]}}} names no column. Write plain braces twice.", "template")
        for key, source in [("split", self.data), ("train_split", self.train_data or self.data)]:
            if getattr(self, key) and source and Path(source).is_file():
                raise SettingError("a file has no splits. Remove this key.", key)
        return self

    @property
    def template_columns(self) -> list[str]:
        return PromptTemplate(template=self.template).fields if self.template else []

    @property
    def prompt_columns(self) -> list[str]:
        return self.template_columns or [self.prompt_column or "prompt"]

    @property
    def aliases(self) -> dict[str, Sequence[str]]:
        """Other names for the columns that the settings leave unnamed."""
        return {} if self.template or self.prompt_column else {"prompt": PROMPT_NAMES}

    def load(self, *, chat: bool, seed: int) -> Pools:
        questions = self.questions()
        shots = self.choose_shots(seed, lambda: questions)
        template = self._template_with(shots, chat)
        shown = {item_id(question) for question, _ in shots}

        def prompted(items: Sequence[Item]) -> list[Item]:
            kept = (item for item in items if not shown or item_id(item.prompt) not in shown)
            return [replace(item, prompt=template.wrap(item.prompt)) for item in kept]

        if not (self.system or shots):
            return questions
        return Pools(prompted(questions.test), prompted(questions.train))

    def prompt_template(self, *, chat: bool, seed: int) -> PromptTemplate:
        return self._template_with(self.choose_shots(seed, self.questions), chat)

    def questions(self) -> Pools:
        """The table's items, without the system prompt and the shots."""
        if self.data is None:
            raise UserError(f"the task '{self.name}' needs items. Set `data` to a file or a hub data set.")
        test = self._items(self.data, self.split)
        if self.train_data or self.train_split:
            return Pools(test, self._items(self.train_data or self.data, self.train_split, default="train"))
        return Pools(test)

    def choose_shots(self, seed: int, questions: Callable[[], Pools]) -> list[Shot]:
        """The worked examples. `questions` reads the table, so it is called only to draw from it."""
        return []

    def load_inputs(self, source: str, *, chat: bool, seed: int) -> list[tuple[Item, Mapping[str, Any]]]:
        """No answers are needed, except to draw shots. Those come from the task's `data` if it has any."""
        own = self if self.data else self.model_copy(update={"data": source})
        template = own.prompt_template(chat=chat, seed=seed)
        rows = self.usable(self.read(source, None, keeps_all=True))
        pairs = zip(rows, self._questions_of(rows), strict=True)
        return [(Item(template.wrap(question), place=row.place), row.record) for row, question in pairs]

    def load_outputs(self, source: str, column: str | None) -> list[tuple[Item, str]]:
        graded = read_outputs(source, column, ["reference", *self.prompt_columns], sheet=self.sheet)
        return [
            (Item(self.graded_prompt(row), row.get("reference"), place=row.place), output)
            for row, output in graded
        ]

    def graded_prompt(self, row: Row) -> Prompt:
        """A row's question. A file of outputs may hold the whole prompt instead, or nothing of it."""
        if all(column in row for column in self.prompt_columns):
            with suppress(UserError):
                return self.question(row, self.template_columns)
        return row.get("prompt") or ""

    def read(
        self, source: str, split: str | None, optional: Sequence[str] = (), *, keeps_all: bool = False
    ) -> list[Row]:
        """A table's rows, with the prompt's columns and those of `optional` that it has."""
        return read_prompts(
            source,
            self.prompt_columns if self.template or self.prompt_column else None,
            optional=[*optional, *self.further_columns],
            aliases=self.aliases,
            others=lambda name: keeps_all or self.keeps(name),
            config=self.config,
            split=split,
            sheet=None if source == self.train_data != self.data else self.sheet,
        )

    @property
    def further_columns(self) -> Sequence[str]:
        """Those that a question is made of, besides the prompt's."""
        return ()

    @property
    def rewritten_columns(self) -> Sequence[str]:
        """Those that no setting names, and that a question holds in another spelling."""
        return ()

    def keeps(self, column: str) -> bool:
        """Whether a question may need a column that no setting names."""
        return False

    def rows(self, source: str, split: str | None) -> list[Row]:
        return self.read(source, split)

    def usable(self, rows: Sequence[Row]) -> Sequence[Row]:
        """The rows to make items of. A faulty one among them is an error."""
        return rows

    def reference(self, row: Row) -> Any:
        return None

    def _items(self, source: str, split: str | None, default: str | None = None) -> list[Item]:
        rows = self.usable(self.rows(source, split or default))
        pairs = zip(rows, self._questions_of(rows), strict=True)
        return [Item(question, self.reference(row), place=row.place) for row, question in pairs]

    def _questions_of(self, rows: Sequence[Row]) -> list[Prompt]:
        columns = self.template_columns
        questions = [self.question(row, columns) for row in rows]
        for column in self.prompt_columns if self.template else ():
            if places := [row.place for row in rows if row.is_empty(column)]:
                warnings.warn(
                    f"{places[0]}: '{column}' is empty, in {len(places):,} of {len(rows):,} rows. "
                    "The template gets no text for it there.",
                    stacklevel=2,
                )
        warn_of_unused(rows, questions, self.rewritten_columns)
        return questions

    def question(self, row: Row, template_columns: Sequence[str]) -> Prompt:
        """A row's own part of the prompt: the filled template, or else its text or its messages."""
        if self.template is None:
            prompt = prompt_of(row, self.prompt_column or "prompt")
            if self.system and not isinstance(prompt, str) and prompt[0]["role"] == "system":
                raise UserError(f"{row.place}: it has a system message already. Remove that, or `system`.")
            return prompt
        if all(map(row.is_empty, template_columns)):
            raise UserError(f"{row.place}: '{template_columns[0]}' is empty. Fill it in, or remove the row.")
        cells = {name: "" if row.is_empty(name) else "\n".join(row.texts(name)) for name in template_columns}
        return PromptTemplate(template=self.template).question(cells)

    def _template_with(self, shots: Sequence[Shot], chat: bool) -> PromptTemplate:
        """In a chat the system prompt and the shots are turns. Otherwise they are paragraphs."""
        paragraphs = [self.system] if self.system else []
        paragraphs += [question + " " * (not question[-1].isspace()) + answer for question, answer in shots]
        return PromptTemplate(
            template=self.template or "{prompt}",
            system=(self.system or "") if chat else "",
            shots=tuple(shots) if chat else (),
            prefix="" if chat else "".join(f"{paragraph}\n\n" for paragraph in paragraphs),
            conversations=self.template is None,
        )

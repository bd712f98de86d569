"""The base of the tasks that take their prompts from a table of the user's."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic

from maskfront.config.settings import SettingError
from maskfront.errors import UserError
from maskfront.tasks import Item, NearbyPath, Pools, Row, Task

Text = Annotated[str, pydantic.Field(min_length=1)]

PROMPT_NAMES = ("question", "input", "instruction", "problem", "query", "text", "messages")
# Not `str.format`, which would follow `{row.attribute}` and `{row[key]}`.
_TEMPLATE_PART = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")


class PromptTable(Task):
    data: NearbyPath | None = None
    """A file or a hub data set. Only grading existing outputs works without one."""
    config: Text | None = None
    split: Text | None = None
    train_data: NearbyPath | None = None
    """Items for the search, which leaves all of `data` for the holdout."""
    train_split: Text | None = None
    """The same, as a split of `train_data` or else of `data`."""
    prompt_column: Text | None = None
    template: Text | None = None
    """A prompt with `{column}` fields. `{{` and `}}` are plain braces."""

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
        return list(dict.fromkeys(filter(None, _TEMPLATE_PART.findall(self.template or ""))))

    @property
    def prompt_columns(self) -> list[str]:
        return self.template_columns or [self.prompt_column or "prompt"]

    @property
    def aliases(self) -> dict[str, Sequence[str]]:
        """Other names for the columns that the settings leave unnamed."""
        return {} if self.template or self.prompt_column else {"prompt": PROMPT_NAMES}

    def load(self, *, chat: bool, seed: int) -> Pools:
        if self.data is None:
            raise UserError(f"the task '{self.name}' needs items. Set `data` to a file or a hub data set.")
        test = self._items(self.data, self.split)
        if self.train_data or self.train_split:
            return Pools(test, self._items(self.train_data or self.data, self.train_split, default="train"))
        return Pools(test)

    def rows(self, source: str, split: str | None) -> list[Row]:
        raise NotImplementedError

    def reference(self, row: Row) -> Any:
        return None

    def _items(self, source: str, split: str | None, default: str | None = None) -> list[Item]:
        rows = self.rows(source, split or default)
        columns = self.template_columns
        items = [Item(self._prompt(row, columns), self.reference(row), place=row.place) for row in rows]
        for column in columns:
            if places := [row.place for row in rows if row.is_empty(column)]:
                warnings.warn(
                    f"{places[0]}: '{column}' is empty, in {len(places):,} of {len(rows):,} rows. "
                    "The template gets no text for it there.",
                    stacklevel=2,
                )
        return items

    def _prompt(self, row: Row, template_columns: Sequence[str]) -> str | list[dict[str, str]]:
        if self.template is None:
            column = self.prompt_column or "prompt"
            return _messages(row, column) if isinstance(row[column], list) else row.text(column)
        if all(map(row.is_empty, template_columns)):
            raise UserError(f"{row.place}: '{template_columns[0]}' is empty. Fill it in, or remove the row.")

        def fill(part: re.Match[str]) -> str:
            if part[1] is None:
                return part[0][0]
            return "" if row.is_empty(part[1]) else row.text(part[1])

        return _TEMPLATE_PART.sub(fill, self.template)


def _messages(row: Row, column: str) -> list[dict[str, str]]:
    def is_message(value: object) -> bool:
        return isinstance(value, dict) and all(isinstance(value.get(key), str) for key in ("role", "content"))

    messages = row[column]
    if not (messages and all(map(is_message, messages))):
        raise UserError(
            f"{row.place}: '{column}' should be text, or a list of messages with `role` and `content`."
        )
    if messages[-1]["role"] == "assistant":
        raise UserError(f"{row.place}: the messages end with a reply. Move it to the answer column.")
    return [{"role": message["role"], "content": message["content"]} for message in messages]

"""Questions with options. The model is shown them with letters, and its output is read for one of them."""

import re
import warnings
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, Self

import pydantic

from maskfront.backbones.tokenizer import Prompt
from maskfront.config.settings import SettingError
from maskfront.errors import UserError
from maskfront.tasks import Item, PromptTemplate, Row, prompt_of
from maskfront_workloads.tasks.answer_table import OwnData
from maskfront_workloads.tasks.extraction import choices
from maskfront_workloads.tasks.extraction.choices import LETTERS, Options
from maskfront_workloads.tasks.prompt_table import Text

_FIELD = "choices"
_REQUEST = "Reply with the letter of the right option.\nAnswer:"
_ANSWER_WORDS = (
    "answer key",
    "answer index",
    "answer idx",
    "correct answer",
    "correct option",
    "correct choice",
)
_ANSWER_NAMES = (
    *(words.replace(" ", gap) for words in _ANSWER_WORDS for gap in (" ", "_", "")),
    "correct",
    "gold",
)


def _by_letter(answer: str, options: Options) -> int | None:
    label = answer.strip("().: ").upper()
    labels = options.labels if label in options.labels else list(LETTERS[: len(options.texts)])
    return labels.index(label) if label in labels else None


def _by_text(answer: str, options: Options) -> int | None:
    """The text may come with its letter, as in `B. Lima`."""
    if answer in options.texts:
        return options.texts.index(answer)
    for index, text in enumerate(options.texts):
        unlabelled = re.sub(rf"^\(?{LETTERS[index]}[.):]\s+", "", answer)
        if choices.plain(text) in (choices.plain(answer), choices.plain(unlabelled)):
            return index
    return None


def _counting_from(first: int) -> Callable[[str, Options], int | None]:
    def by_index(answer: str, options: Options) -> int | None:
        number = re.fullmatch(r"([0-9]{1,2})(?:\.0+)?", answer)
        index = int(number[1]) - first if number else -1
        return index if 0 <= index < len(options.texts) else None

    return by_index


_FORMATS = {"letter": _by_letter, "text": _by_text, "from_0": _counting_from(0), "from_1": _counting_from(1)}


class MultipleChoice(OwnData):
    """The option that the output chooses is a right one."""

    choices: Text | Annotated[tuple[Text, ...], pydantic.Field(min_length=2)] | None = None
    """The column that lists the options, or a column for each."""
    answer_format: Literal["letter", "text", "from_0", "from_1"] | None = None
    """How the answer column names an option. By default, the one way that fits every row."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _shots_are_drawn(cls, settings: Any) -> Any:
        if isinstance(settings, dict) and isinstance(settings.get("shots"), list | tuple):
            raise SettingError("give a count. To choose the shots, put them in `train_data`.", "shots")
        return settings

    @pydantic.model_validator(mode="after")
    def _keep_the_answer_out_of_the_options(self) -> Self:
        if self.answer_key.casefold() in map(str.casefold, self.further_columns):
            raise SettingError(f"it would show the model '{self.answer_key}', the answer column.", "choices")
        return self

    @property
    def length(self) -> int:
        return 32

    @property
    def prompt_columns(self) -> list[str]:
        columns = super().prompt_columns
        return [column for column in columns if column != _FIELD] if self.template else columns

    @property
    def further_columns(self) -> Sequence[str]:
        return [self.choices] if isinstance(self.choices, str) else self.choices or ()

    @property
    def rewritten_columns(self) -> Sequence[str]:
        return () if self.choices else choices.LIST_NAMES

    @property
    def aliases(self) -> dict[str, Sequence[str]]:
        aliases = super().aliases
        return aliases | ({} if self.answer_column else {"answer": [*aliases["answer"], *_ANSWER_NAMES]})

    def keeps(self, column: str) -> bool:
        return choices.may_hold_options(column)

    def question(self, row: Row, template_columns: Sequence[str]) -> Prompt:
        """The options and a request follow, unless the template or the question itself has placed them."""
        options = choices.options_in(row, self.choices)
        if options is None or self._places(options):
            return super().question(row.updated({_FIELD: self._options(row).lettered}), template_columns)
        question, tail = super().question(row, template_columns), f"\n{options.lettered}\n{_REQUEST}"
        if isinstance(question, str):
            return question + tail
        return [*question[:-1], {**question[-1], "content": question[-1]["content"] + tail}]

    def prompt_template(self, *, chat: bool, seed: int) -> PromptTemplate:
        template = super().prompt_template(chat=chat, seed=seed)
        if _FIELD in self.template_columns or self.data is None:
            return template
        options = choices.options_in(self.read(self.data, self.split)[0], self.choices)
        if options is None or self._places(options):
            return template
        return template.model_copy(update={"template": f"{template.template}\n{{{_FIELD}}}\n{_REQUEST}"})

    def _places(self, options: Options) -> bool:
        """Whether the template says where the options go."""
        fields = {field.lower() for field in self.template_columns}
        return _FIELD in self.template_columns or any(name.lower() in fields for name in options.columns)

    def _options(self, row: Row) -> Options:
        options = choices.options_in(row, self.choices)
        for column in () if options else self.prompt_columns:
            prompt = "" if row.is_empty(column) else prompt_of(row, column)
            text = prompt if isinstance(prompt, str) else prompt[-1]["content"]
            options = options or choices.options_written_in(text)
        if options is None:
            raise UserError(
                f"{row.place}: no options were found. Name the column that lists them, or a list of columns, "
                "with the task's `choices`."
            )
        return options

    def with_answers(self, rows: Sequence[Row]) -> list[Row]:
        """Each answer becomes the letters of the right options."""
        rows = super().with_answers(rows)
        cells = [(row, super(MultipleChoice, self).reference(row), self._options(row)) for row in rows]
        pairs = [(row, answer, options) for row, accepted, options in cells for answer in accepted]
        indices = iter(self._indices(pairs))
        return [
            row.updated({self.answer_key: [LETTERS[next(indices)] for _ in accepted]})
            for row, accepted, _ in cells
        ]

    def _indices(self, pairs: Sequence[tuple[Row, str, Options]]) -> list[int]:
        """The option that each answer names. The whole table decides, since `1` alone is ambiguous."""
        names = [self.answer_format] if self.answer_format else list(_FORMATS)
        readings = {name: [_FORMATS[name](answer, options) for _, answer, options in pairs] for name in names}
        fitting = {name: reading for name, reading in readings.items() if None not in reading}
        if not fitting:
            return self._mixed(pairs, readings)
        (name, reading), *others = fitting.items()
        for other, differing in others:
            if differing == reading or (name == "letter" and other.startswith("from")):
                continue  # Numbers that are the options' own labels are no indices.
            row, answer, _ = next(
                pair for pair, a, b in zip(pairs, reading, differing, strict=True) if a != b
            )
            if name != "from_0":
                raise UserError(
                    f"{row.place}: the answer {answer!r:.60} could be read in two ways. "
                    f"Set `answer_format` to {name} or {other}."
                )
            warnings.warn(
                f"{row.place}: the answers are read as counting from 0, so {answer} is option "
                f"{LETTERS[int(float(answer))]}. Set `answer_format` to from_1, or to from_0 to confirm.",
                stacklevel=2,
            )
        return [index for index in reading if index is not None]

    def _mixed(
        self, pairs: Sequence[tuple[Row, str, Options]], readings: dict[str, list[int | None]]
    ) -> list[int]:
        """Where no one format fits, each answer is a letter, an option's text, or a reply that has one."""
        indices: list[int | None] = []
        for at, (_, answer, options) in enumerate(pairs):
            named = {readings[name][at] for name in ("letter", "text") if name in readings} - {None}
            is_prose = not (named or self.answer_format or re.fullmatch(r"[-\d.]+", answer))
            letter = choices.chosen_letter(answer, options.texts) if is_prose and " " in answer else None
            indices.append(LETTERS.index(letter) if letter else named.pop() if len(named) == 1 else None)
        if None not in indices:
            return [index for index in indices if index is not None]
        best = min([*readings.values(), indices], key=lambda reading: reading.count(None))
        row, answer, options = pairs[best.index(None)]
        raise UserError(
            f"{row.place}: the answer {answer!r:.60} names none of the {len(options.texts)} options as "
            "the other rows do. Give a letter, an option's text or an index, and check `answer_format`."
        )

    def reference(self, row: Row) -> dict[str, list[str]]:
        return {"letters": row[self.answer_key], "options": list(self._options(row).texts)}

    def mark(self, item: Item, output: str) -> float | None:
        options = item.reference["options"]
        letter = choices.chosen_letter(output, options)
        if letter is None:
            return None
        right = {options[LETTERS.index(one)] for one in item.reference["letters"]}
        return float(options[LETTERS.index(letter)] in right)  # An option may be listed twice.

    def ideal_output(self, item: Item) -> str:
        return item.reference["letters"][0]

"""How a task turns a question into a prompt. It is plain data, so a release can carry it to the server."""

import re
from collections.abc import Mapping
from typing import Any

import pydantic

from maskfront.backbones.tokenizer import Messages, Prompt

# Not `str.format`, which would follow `{row.attribute}` and `{row[key]}`.
_PART = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")


class PromptTemplate(pydantic.BaseModel, frozen=True, extra="forbid", defer_build=True):
    """A prompt is `system`, `shots`, and then a user's message of `prefix` and the filled `template`."""

    template: str = "{prompt}"
    """The question, with `{name}` fields. `{{` and `}}` are plain braces."""
    system: str = ""
    shots: tuple[tuple[str, str], ...] = ()
    """Questions and their answers, each pair an exchange of a chat."""
    prefix: str = ""
    """Fixed text before the question, such as instructions and the shots that are no turns of a chat."""
    prefill: str = ""
    """The start of the reply. It may have fields too."""
    stop: tuple[str, ...] = ()
    """An output is scored up to the first of these."""
    conversations: bool = False
    """Whether an item may bring earlier turns of its own."""

    @property
    def fields(self) -> list[str]:
        """Their names, in order and without repeats."""
        names = (name for text in (self.template, self.prefill) for name in _PART.findall(text))
        return list(dict.fromkeys(filter(None, names)))

    def question(self, values: Mapping[str, str]) -> str:
        """`template`, with each field's value inserted as it is."""
        return _filled(self.template, values)

    def reply_start(self, values: Mapping[str, str]) -> str:
        """`prefill`, likewise."""
        return _filled(self.prefill, values)

    def wrap(self, question: Prompt) -> Prompt:
        """Put the fixed parts before a filled template, or before a conversation that ends in one.

        A conversation's own system message takes the place of `system`.
        """
        if isinstance(question, str) and not (self.system or self.shots):
            return self.prefix + question
        system, turns = _split(question)
        if turns:
            turns[0]["content"] = self.prefix + turns[0]["content"]
        return [*(system or self._system_turns()), *self._shot_turns(), *turns]

    def can_give(self, prompt: Prompt, prefill: str = "", *, chat: bool) -> bool:
        """Whether some values of the fields give this prompt. Without a chat format, only its text counts."""
        last = _escaped(self.prefix) + self.template
        system, turns = _split(prompt)
        if not chat:
            fixed = [_escaped(turn["content"]) for turn in (*self._system_turns(), *self._shot_turns())]
            readings = [system + turns, turns] if self.conversations else [system + turns]
            texts = ("\n\n".join(turn["content"] for turn in reading) + prefill for reading in readings)
            return any(_fits(text, "\n\n".join([*fixed, last]) + self.prefill) for text in texts)
        if not _fits(prefill, self.prefill):
            return False
        shots = self._shot_turns()
        own = turns[len(shots) :]
        if turns[: len(shots)] != shots:
            return False
        if system != self._system_turns() and (self.system or not self.conversations):
            return False
        if self.conversations and [turn["role"] for turn in own] != ["user"]:
            return own[0]["content"].startswith(self.prefix) if own else not (shots or self.prefix)
        return [turn["role"] for turn in own] == ["user"] and _fits(own[0]["content"], last)

    def appears_in(self, text: str) -> bool:
        """Whether a text holds all the fixed parts in order, whatever else stands between them."""
        fixed = [self.system, *(part for shot in self.shots for part in shot), self.prefix]
        parts = [*map(_escaped, fixed), self.template, self.prefill]
        return _fits(text, "{_}".join(["", *(part.strip() for part in parts), ""]))

    def _system_turns(self) -> list[dict[str, str]]:
        return [{"role": "system", "content": self.system}] if self.system else []

    def _shot_turns(self) -> list[dict[str, str]]:
        roles = ("user", "assistant")
        return [
            {"role": role, "content": text}
            for shot in self.shots
            for role, text in zip(roles, shot, strict=True)
        ]


def _filled(template: str, values: Mapping[str, str]) -> str:
    return _PART.sub(lambda part: part[0][0] if part[1] is None else values[part[1]], template)


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _split(prompt: Prompt) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Copies of a prompt's opening system message, if it has one, and of its other turns."""
    given: Messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    turns = [dict(turn) for turn in given]
    return (turns[:1], turns[1:]) if turns and turns[0]["role"] == "system" else ([], turns)


def _fits(text: str, template: str) -> bool:
    """Whether a text has a template's fixed pieces, in order. A regular expression would backtrack."""
    pieces, position = [""], 0
    for part in _PART.finditer(template):
        pieces[-1] += template[position : part.start()] + (part[0][0] if part[1] is None else "")
        position = part.end()
        if part[1] is not None:
            pieces.append("")
    pieces[-1] += template[position:]
    if len(pieces) == 1:
        return text == pieces[0]
    first, *middle, last = pieces
    start, end = len(first), len(text) - len(last)
    if start > end or not (text.startswith(first) and text.endswith(last)):
        return False
    for piece in middle:
        found = text.find(piece, start, end)
        if found < 0:
            return False
        start = found + len(piece)
    return True

"""Builds an answer's text as its tokens settle. However they arrive, the deltas join to the same text."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Literal

from maskfront.backbones.description import Description

Finish = Literal["stop", "length"]


class Answer:
    def __init__(self, model: Description, stop: Sequence[str] = (), max_tokens: int | None = None) -> None:
        self._model, self._stop, self._max_tokens = model, stop, max_tokens
        self.text = ""
        """What has been given out."""
        self.tokens = 0
        self.finish: Finish | None = None
        """Set as soon as no later token can change the answer."""

    def advance(self, settled: Sequence[int], *, last: bool = False) -> str:
        """Take all the settled tokens so far, and return the text that they add for certain."""
        ids = self._model.answer_ids(settled)
        finish: Finish | None = "stop" if len(ids) < len(settled) else "length" if last else None
        if self._max_tokens is not None and len(ids) >= self._max_tokens:
            ids, finish = ids[: self._max_tokens], "length"
        text = self._text(ids)
        if finish is None:
            text = text.rstrip("\ufffd")  # The rest of a character's bytes may be in the next token.
        self.tokens = len(ids)
        found = self._first_stop(text)
        if found:
            end, start = found
            through = text[:end]
            self.tokens = bisect_left(
                range(len(ids)), True, key=lambda n: self._text(ids[:n])[:end] == through
            )
            text, finish = text[:start], "stop"
        elif finish is None:
            text = text[: len(text) - self._partial_stop_length(text)]
        added = text[len(self.text) :]
        self.text, self.finish = self.text + added, finish
        return added

    def _text(self, ids: Sequence[int]) -> str:
        return self._model.decode(ids) or ""

    def _first_stop(self, text: str) -> tuple[int, int] | None:
        """The end and start of the stop string that is complete first, which no later text can change."""
        return min(
            ((at + len(stop), at) for stop in self._stop if (at := text.find(stop)) >= 0), default=None
        )

    def _partial_stop_length(self, text: str) -> int:
        """How many of the last characters may turn out to begin a stop string."""
        sizes = (size for stop in self._stop for size in range(1, len(stop)) if text.endswith(stop[:size]))
        return max(sizes, default=0)

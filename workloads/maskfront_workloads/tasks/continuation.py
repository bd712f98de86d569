"""Open-ended text, judged by its perplexity under a left-to-right model.

Perplexity alone is lowest for loops and padding, which is just what a decoder that goes too fast writes.
So such tokens, and those that a short text lacks, cost at least as much as a token drawn at random.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Literal

import pydantic

from maskfront.tasks import Item, NearbyPath, Pools, Row, Score, Scorer, read_lines
from maskfront_workloads.tasks.prompt_table import PromptTable

OPENINGS = Path(__file__).with_name("openings.txt")
_NGRAM = 3
_LIST_SPAN = 6
"""A token that has stood in every second place for this long separates a list."""
_WORDLESS_RUN = 3
"""The longest run of tokens without a letter that prose needs, as in a full stop and a blank line."""


def repeats(tokens: Sequence[str]) -> list[bool]:
    """Whether each token doubles a word, ends an n-gram seen earlier, or alternates as in an endless list.

    Case and spacing are ignored and all numbers are alike, so counting is repetition too.
    """
    keys = [re.sub(r"\d+", "0", token.strip().casefold()) for token in tokens]
    seen: set[tuple[str, ...]] = set()
    flags = []
    for end, key in enumerate(keys):
        ngram = tuple(keys[max(0, end + 1 - _NGRAM) : end + 1])
        doubled = ngram[-2:] == (key, key) and _is_wordy(key)
        alternating = end >= _LIST_SPAN and set(keys[end - _LIST_SPAN : end : 2]) == {key}
        flags.append(ngram in seen or doubled or alternating)
        seen.add(ngram)
    return flags


def guarded_score(tokens: Sequence[str], nll: Sequence[float], uniform: float, min_tokens: int) -> Score:
    """`tokens` holds the prompt and the continuation; `nll` is that of the continuation's tokens."""
    start = len(tokens) - len(nll)
    repeated = repeats(tokens)[start:]
    missing = max(0, min_tokens - sum(map(_is_wordy, tokens[start:])))
    saved, run = 0.0, 0
    for token, cost, is_repeat in zip(tokens[start:], nll, repeated, strict=True):
        run = 0 if _is_wordy(token) else run + 1
        saved += uniform - (max(cost, uniform) if is_repeat or run > _WORDLESS_RUN else cost)
    return {
        "quality": max(0.0, saved / (len(nll) + missing) / uniform),
        "log_perplexity": sum(nll) / len(nll) if nll else uniform,
        "repetition": sum(repeated) / len(nll) if nll else 0.0,
    }


def _is_wordy(token: str) -> bool:
    # A byte-level vocabulary spells most letters outside Latin in pieces, which decode as U+FFFD.
    return any(character.isalpha() or character == "\ufffd" for character in token)


class Fluency(Scorer):
    def __init__(self, judge: str, min_tokens: int) -> None:
        from maskfront_workloads.tasks.likelihood import LanguageModel

        self._judge = LanguageModel(judge)
        self._min_tokens = min_tokens
        self.uniform_nll = self._judge.uniform_nll

    def score(self, items: Sequence[Item], outputs: Sequence[str]) -> list[Score]:
        prompts = [_text_of(item) for item in items]
        continuations = [_spaced(prompt, output) for prompt, output in zip(prompts, outputs, strict=True)]
        return [
            guarded_score(text.tokens, text.nll, self.uniform_nll, self._min_tokens)
            for text in self._judge.surprises(prompts, continuations)
        ]


def _text_of(item: Item) -> str:
    prompt = item.prompt
    return prompt if isinstance(prompt, str) else "".join(f"{message['content']}\n" for message in prompt)


def _spaced(prompt: str, output: str) -> str:
    """Some tokenizers drop the space before an output's first word."""
    return f" {output}" if re.fullmatch(r"[!-~][A-Za-z0-9]", prompt[-1:] + output[:1]) else output


class Continuation(PromptTable):
    """Without `data`, the prompts are the bundled sentence openings, which a language model wrote."""

    chat: bool | None = False
    judge: NearbyPath = "openai-community/gpt2"
    min_tokens: int = pydantic.Field(12, ge=1)
    """The judge's tokens with a letter in them that a continuation should have."""

    openings: ClassVar[Path] = OPENINGS
    metrics: ClassVar[Mapping[str, Literal["max", "min"]]] = {
        "quality": "max",
        "log_perplexity": "min",
        "repetition": "min",
    }

    @property
    def length(self) -> int:
        return 24

    @property
    def isolation(self) -> Literal["model"]:
        return "model"

    def load(self, *, chat: bool, seed: int) -> Pools:
        if self.data is None:
            return self.model_copy(update={"data": str(self.openings)}).load(chat=chat, seed=seed)
        return super().load(chat=chat, seed=seed)

    def rows(self, source: str, split: str | None) -> list[Row]:
        if source.lower().removesuffix(".gz").endswith(".txt") and not (self.prompt_column or self.template):
            return read_lines(source, "prompt")
        return super().rows(source, split)

    def scorer(self) -> Scorer:
        return Fluency(self.judge, self.min_tokens)

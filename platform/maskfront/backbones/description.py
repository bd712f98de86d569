"""A model's sizes, special tokens and prompt format: enough to check a request before any weight loads."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from maskfront.backbones.info import BackboneInfo
from maskfront.backbones.loading.checkpoint import Checkpoint, locate
from maskfront.backbones.loading.config import size
from maskfront.backbones.prompt_format import PromptFormat, choose_format
from maskfront.backbones.registry import architecture_of
from maskfront.backbones.tokenizer import Prompt, Tokenizer
from maskfront.errors import UserError

MOST_CHARACTERS_A_TOKEN = 32
"""A longer text is refused unread, since a tokenizer takes over a hundred bytes for each character."""


@dataclass(frozen=True)
class Description:
    checkpoint: Checkpoint
    info: BackboneInfo
    tokenizer: Tokenizer | None
    usual_length: int = 128
    has_chat_models: bool = True
    """False for a family that takes raw text whatever template its tokenizer has."""

    @property
    def chats(self) -> bool:
        """Whether prompts go through the chat template unless the caller says otherwise."""
        return self._format.chat

    @property
    def prompt_format(self) -> str:
        """A sentence that says whether they do, and why."""
        return str(self._format)

    @cached_property
    def _format(self) -> PromptFormat:
        """Decided on first use, since a worker that only gets ids should not import `transformers`."""
        if not self.has_chat_models:
            return PromptFormat(False, f"{self.info.family} was trained on plain text")
        return choose_format(self.checkpoint, self.tokenizer, base_is_size=self.info.family == "masked_lm")

    @property
    def default_length(self) -> int:
        """The positions to generate where nothing else says."""
        file, key = "generation_config.json", "max_new_tokens"
        settings = self.checkpoint.read_json(file)
        return size(settings, (key,), self.info.name, file=file) if settings.get(key) else self.usual_length

    def encode(self, prompt: Prompt, *, chat: bool | None = None, prefill: str = "") -> list[int]:
        """The ids of a text, or of chat messages, in the format that the model was trained on.

        `prefill` is the start of the reply.
        """
        name = self.info.name
        if self.tokenizer is None:
            raise UserError(f"model '{name}' ships no tokenizer. Give token ids as `prompt_ids` instead.")
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        characters = sum(len(message["content"]) for message in messages) + len(prefill)
        if characters > MOST_CHARACTERS_A_TOKEN * self.info.max_length:
            raise UserError(
                f"a prompt of {characters:,} characters does not fit the {self.info.max_length} positions of "
                f"'{name}'. Shorten it."
            )
        if not (self.chats if chat is None else chat):
            text = "\n\n".join(message["content"] for message in messages)
            ids = [*self.info.opening, *self.tokenizer.encode(text)]
        elif self.tokenizer.has_chat_format:
            ids = self.tokenizer.encode_chat(messages)
        else:
            raise UserError(f"model '{name}' has no chat template. Turn `chat` off.")
        return ids + self.tokenizer.encode(prefill) if prefill else ids

    def answer_ids(self, ids: Sequence[int]) -> Sequence[int]:
        """Generated ids up to the first end token."""
        return next((ids[:i] for i, id_ in enumerate(ids) if id_ in self.info.end_ids), ids)

    def decode(self, ids: Sequence[int]) -> str | None:
        """The text of the answer, without a channel of thoughts that opens it."""
        answer = list(self.answer_ids(ids))
        if self.info.thought_ids and answer[:1] == [self.info.thought_ids[0]]:
            closing = self.info.thought_ids[-1]
            answer = answer[answer.index(closing) + 1 :] if closing in answer else []
        return self.tokenizer.decode(answer) if self.tokenizer else None

    def pieces(self, ids: Sequence[int]) -> list[str | None]:
        """The text of each token, special ones included, for showing a canvas. None stands for a mask."""
        spell = (
            (lambda id_: self.tokenizer.decode([id_], keep_special=True)) if self.tokenizer else "{} ".format
        )
        return [
            None if id_ == self.info.mask_id else "∎" if id_ in self.info.end_ids else spell(id_)
            for id_ in ids
        ]

    def check_fits(self, prompt_ids: Sequence[int], length: int) -> None:
        info = self.info
        room = info.max_length - len(info.closing)
        if len(prompt_ids) + length > room:
            raise UserError(
                f"a prompt of {len(prompt_ids)} tokens and a length of {length} do not fit the {room} "
                f"positions of '{info.name}'. Shorten the prompt, or lower `length` in the recipe, "
                "or in a spec's `baseline` and `space`."
            )
        if stray := [id_ for id_ in prompt_ids if not 0 <= id_ < info.vocab_size]:
            raise UserError(f"token id {stray[0]} is outside the vocabulary (0 to {info.vocab_size - 1}).")
        if info.trained_length and len(prompt_ids) + length > info.trained_length:
            # The text names no prompt, so that Python shows it once.
            warnings.warn(
                f"a prompt and its answer take more than the {info.trained_length} positions that "
                f"'{info.name}' was trained on, so its text may be poor. "
                "Shorten the prompt, or lower `length`.",
                stacklevel=1,
            )


def describe(model: str, *, measured: str = "") -> Description:
    """Read a registered name, a folder or a hub id, without the model's weights.

    `measured` is the identity that a sweep or a release recorded, whose commit on the hub is then taken.
    """
    checkpoint = locate(model, measured=measured, check=architecture_of)
    return architecture_of(checkpoint).describe(checkpoint)

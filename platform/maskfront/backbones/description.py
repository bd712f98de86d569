"""A model's sizes, special tokens and prompt format: enough to check a request before any weight loads."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from maskfront.backbones.info import BackboneInfo
from maskfront.backbones.loading.checkpoint import Checkpoint, locate
from maskfront.backbones.registry import architecture_of
from maskfront.backbones.tokenizer import Prompt, Tokenizer
from maskfront.errors import UserError


@dataclass(frozen=True)
class Description:
    checkpoint: Checkpoint
    info: BackboneInfo
    tokenizer: Tokenizer | None
    chats: bool = False
    """Whether prompts go through the chat template unless the caller says otherwise."""
    usual_length: int = 128

    @property
    def default_length(self) -> int:
        """The positions to generate where nothing else says."""
        return self.checkpoint.read_json("generation_config.json").get("max_new_tokens") or self.usual_length

    def encode(self, prompt: Prompt, *, chat: bool | None = None) -> list[int]:
        """The ids of a text, or of chat messages, in the format that the model was trained on."""
        name = self.info.name
        if self.tokenizer is None:
            raise UserError(f"model '{name}' ships no tokenizer. Give token ids as `prompt_ids` instead.")
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        if not (self.chats if chat is None else chat):
            text = "\n\n".join(message["content"] for message in messages)
            return [*self.info.opening, *self.tokenizer.encode(text)]
        if not self.tokenizer.has_chat_format:
            raise UserError(f"model '{name}' has no chat template. Turn `chat` off.")
        return self.tokenizer.encode_chat(messages)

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


def describe(model: str) -> Description:
    """Read a registered name, a folder or a hub id, without its weights."""
    checkpoint = locate(model)
    return architecture_of(checkpoint).describe(checkpoint)


def uses_chat_template(checkpoint: Checkpoint, tokenizer: Tokenizer | None) -> bool:
    # Base checkpoints may ship the template of their Instruct twin, so only the name tells them apart.
    is_base = re.search(r"(?i)(^|[-_.])base($|[-_.])", Path(checkpoint.name).name) is not None
    return bool(tokenizer and tokenizer.has_chat_format) and not is_base

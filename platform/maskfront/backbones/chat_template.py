"""Turns chat messages into text, through `transformers`."""

from collections.abc import Mapping, Sequence
from typing import Any

import tokenizers

from maskfront.errors import UserError

Messages = Sequence[Mapping[str, str]]


class ChatTemplate:
    def __init__(self, template: Any, named_tokens: Mapping[str, str]) -> None:
        """`template` is a text or a list of named ones. It may refer to tokens by name, as in `bos_token`."""
        from transformers import PreTrainedTokenizerFast  # It takes most of a second, but needs no torch.

        # It only renders, so it gets no vocabulary: copying a real one would take another second.
        empty = tokenizers.Tokenizer(tokenizers.models.BPE())
        self._renderer: Any = PreTrainedTokenizerFast(tokenizer_object=empty, chat_template=template)
        self._named_tokens = named_tokens

    def render(self, messages: Messages) -> str:
        """The text of the messages, up to where the reply begins."""
        try:
            return self._renderer.apply_chat_template(
                list(messages), add_generation_prompt=True, tokenize=False, **self._named_tokens
            )
        except Exception as error:  # A template is a program, and can raise anything.
            raise UserError(f"the model's chat template refused the prompt: {error}") from error

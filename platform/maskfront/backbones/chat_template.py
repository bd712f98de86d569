"""Turns chat messages into text, through `transformers`."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import tokenizers

from maskfront.errors import UserError

Messages = Sequence[Mapping[str, str]]
_TODAY = datetime(2024, 7, 26)
"""What every template takes for the present, so that a prompt is the same on any day. It is Llama 3's own."""
_DATE_FIELDS = {f"%{code}": _TODAY.strftime(f"%{code}") for code in "aAbBcCdDeFGhHIjmMpRSTuUVwWxXyYzZ"}
_DATE_FIELDS |= {f"%-{code}": str(int(_DATE_FIELDS[f"%{code}"])) for code in "deHIjmMS"}
_FIXED_CLOCK = (
    "{% macro strftime_now(format) %}{% set date = namespace(text=format) %}"
    "{% for code, field in date_fields.items() %}"
    "{% set date.text = date.text.replace(code, field) %}"
    "{% endfor %}{{ date.text }}{% endmacro %}\n"
)
"""Replaces the template's clock. It is written in Jinja, since `transformers` passes on only plain data."""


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
            template = self._renderer.get_chat_template()
            return self._renderer.apply_chat_template(
                list(messages),
                add_generation_prompt=True,
                tokenize=False,
                chat_template=_FIXED_CLOCK + template if "strftime_now" in template else template,
                date_fields=_DATE_FIELDS,
                **self._named_tokens,
            )
        except Exception as error:  # A template is a program, and can raise anything.
            raise UserError(f"the model's chat template refused the prompt: {error}") from error

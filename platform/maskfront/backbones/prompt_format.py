"""Decides whether a model's prompts go through its chat template."""

from dataclasses import dataclass
from pathlib import Path

from maskfront.backbones.loading.checkpoint import Checkpoint, name_words
from maskfront.backbones.tokenizer import Tokenizer

_CHAT_WORDS = frozenset({"chat", "instruct", "it"})
_TUNING_WORDS = _CHAT_WORDS | {"sft", "dpo", "grpo", "rl", "rlhf"}


@dataclass(frozen=True)
class PromptFormat:
    chat: bool
    reason: str

    def __str__(self) -> str:
        applies = "go through the chat template" if self.chat else "are raw text"
        return f"Prompts {applies}, since {self.reason}."


def choose_format(checkpoint: Checkpoint, tokenizer: Tokenizer | None, *, base_is_size: bool) -> PromptFormat:
    """A Base checkpoint may ship the template of its Instruct twin.

    LLaDA's lacks the template's tokens. Those of Qwen, Dream and Nemotron have them, and only the name tells.
    `base_is_size` is for families such as BERT, in whose names the word means something else.
    """
    if not (tokenizer and tokenizer.has_chat_format):
        return PromptFormat(False, "the model has no chat template")
    names = dict.fromkeys([checkpoint.base.title, checkpoint.title, Path(checkpoint.name).name])
    words = [word for name in names for word in name_words(name)]
    says_base = "base" in words and not base_is_size
    after_base = words[words.index("base") :] if says_base else words
    # Some chat models, such as TinyLlama's, were trained on markers that are ordinary text.
    says_chat = not _CHAT_WORDS.isdisjoint(after_base)
    if not says_chat and (missing := tokenizer.missing_chat_tokens()):
        return PromptFormat(False, f"the vocabulary lacks the chat template's token {missing[0]}")
    if says_base and _TUNING_WORDS.isdisjoint(after_base):
        return PromptFormat(False, "the model's name says Base")
    if says_base:
        return PromptFormat(True, "the model's name says that it was tuned from a Base model")
    return PromptFormat(True, "the model has one, and its name does not mark it as a Base model")

"""A model's sizes, special tokens and prompt format: enough to check a request before any weight loads."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from maskfront.backbones.checkpoint import Checkpoint, locate
from maskfront.backbones.families import (
    DIT_FAMILIES,
    FAMILIES,
    MASKED_LM,
    TRANSPARENT_MASKED_LMS,
    DitFamily,
    Family,
    first_key,
)
from maskfront.backbones.info import BackboneInfo
from maskfront.backbones.tokenizer import Prompt, Tokenizer, load_tokenizer
from maskfront.errors import UserError

_GPT2, _GPT2_TOKENS = "openai-community/gpt2", 50257


@dataclass(frozen=True)
class Description:
    checkpoint: Checkpoint
    info: BackboneInfo
    tokenizer: Tokenizer | None
    chats: bool = False
    """Whether prompts go through the chat template unless the caller says otherwise."""

    @property
    def default_length(self) -> int:
        """The positions to generate where nothing else says."""
        usual = 32 if self.info.family == MASKED_LM else 128
        return self.checkpoint.read_json("generation_config.json").get("max_new_tokens") or usual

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
        return self.tokenizer.decode(self.answer_ids(ids)) if self.tokenizer else None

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
    checkpoint = locate(model)
    if dit := DIT_FAMILIES.get(checkpoint.model_type):
        return _describe_dit(checkpoint, dit)
    family = FAMILIES.get(checkpoint.model_type)
    return _describe_native(checkpoint, family) if family else _describe_masked_lm(checkpoint)


def _describe_native(checkpoint: Checkpoint, family: Family) -> Description:
    config, name = checkpoint.config, checkpoint.name
    shape = family.shape(config, name)
    tokenizer = load_tokenizer(checkpoint, qwen2=True)
    eos = first_key(config, ("eos_token_id",), name)
    end_ids = list(eos) if isinstance(eos, list) else [eos]
    bos = end_of_turn = None
    if tokenizer:
        end_of_turn = tokenizer.token_id(family.end_of_turn)
        bos = tokenizer.token_id(tokenizer.role_token("bos")) if family.raw_prompts_open_with_bos else None
    info = BackboneInfo(
        name=name,
        family=family.name,
        identity=checkpoint.identity,
        vocab_size=shape.vocab_size,
        width=shape.width,
        kv_width=shape.kv_heads * shape.head_size,
        depth=shape.depth,
        max_length=shape.max_length,
        mask_id=first_key(config, ("mask_token_id",), name),
        end_ids=_distinct(*end_ids, end_of_turn),
        opening=_distinct(bos),
        shifted=family.shifted,
    )
    # Base checkpoints may ship the template of their Instruct twin, so only the name tells them apart.
    is_base = re.search(r"(?i)(^|[-_.])base($|[-_.])", Path(name).name) is not None
    return Description(
        checkpoint, info, tokenizer, bool(tokenizer and tokenizer.has_chat_format) and not is_base
    )


def _describe_dit(checkpoint: Checkpoint, family: DitFamily) -> Description:
    shape = family.shape(checkpoint.config, checkpoint.name)
    mask_id = shape.vocab_size - 1
    tokenizer = load_tokenizer(checkpoint) or (
        _gpt2_tokenizer(checkpoint) if mask_id == _GPT2_TOKENS else None
    )
    named_end = tokenizer.token_id(tokenizer.role_token("eos")) if tokenizer else None
    end_ids = (mask_id - 1 if named_end is None else named_end,)
    info = BackboneInfo(
        name=checkpoint.name,
        family=family.name,
        identity=checkpoint.identity,
        vocab_size=shape.vocab_size,
        width=shape.width,
        kv_width=shape.width,
        depth=shape.depth,
        max_length=shape.max_length,
        mask_id=mask_id,
        end_ids=end_ids,
        opening=end_ids * family.prompts_open_with_eos,
        timed=shape.timed,
        scores=family.scores,
        predicts_mask=False,
    )
    return Description(checkpoint, info, tokenizer)


def _gpt2_tokenizer(checkpoint: Checkpoint) -> Tokenizer | None:
    try:
        return load_tokenizer(locate(_GPT2))
    except UserError as error:
        raise UserError(
            f"model '{checkpoint.name}' uses the tokenizer of {_GPT2}. Put its tokenizer.json in "
            f"{checkpoint.folder}, or mend this: {error}"
        ) from error


def _describe_masked_lm(checkpoint: Checkpoint) -> Description:
    config, name = checkpoint.config, checkpoint.name
    kind = config.get("model_type")
    tokenizer = load_tokenizer(checkpoint)
    mask_id = config.get("mask_token_id")
    if tokenizer:
        candidates = (tokenizer.role_token("mask"), "[MASK]", "<mask>")
        mask_id = next(iter(_distinct(*map(tokenizer.token_id, candidates), mask_id)), None)
    if mask_id is None:
        raise UserError(
            f"model '{name}' (model_type {kind!r}) is not LLaDA or Dream, nor MDLM or SEDD, and has no "
            "tokenizer.json with a mask token, so it is no masked LM either. `maskfront list` shows the "
            "supported backbones."
        )
    opening, closing = tokenizer.framing() if tokenizer else ((), ())
    ends = [tokenizer.token_id(tokenizer.role_token(role)) for role in ("eos", "pad")] if tokenizer else []
    width = first_key(config, ("hidden_size", "dim", "d_model", "emb_dim"), name)
    info = BackboneInfo(
        name=name,
        family=MASKED_LM,
        identity=checkpoint.identity,
        vocab_size=first_key(config, ("vocab_size",), name),
        width=width,
        kv_width=width,
        depth=first_key(config, ("num_hidden_layers", "n_layers"), name),
        max_length=config.get("max_position_embeddings", 512) - first_position(checkpoint),
        mask_id=mask_id,
        end_ids=_distinct(*closing, *ends),
        opening=opening,
        closing=closing,
        transparent=kind in TRANSPARENT_MASKED_LMS,
    )
    return Description(checkpoint, info, tokenizer, bool(tokenizer and tokenizer.has_chat_format))


def first_position(checkpoint: Checkpoint) -> int:
    """RoBERTa and its descendants number positions from one past their padding id."""
    config = checkpoint.config
    return config.get("pad_token_id", 1) + 1 if "roberta" in str(config.get("model_type")) else 0


def _distinct(*ids: int | None) -> tuple[int, ...]:
    return tuple(dict.fromkeys(id_ for id_ in ids if id_ is not None))

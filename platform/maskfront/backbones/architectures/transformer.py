"""Reads a Llama-like checkpoint by a row of `table`."""

import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from maskfront.backbones.architectures.shape import Shape
from maskfront.backbones.description import Description
from maskfront.backbones.info import NO_MASK, BackboneInfo, Paradigm
from maskfront.backbones.loading.checkpoint import Checkpoint, name_words
from maskfront.backbones.loading.config import (
    Config,
    check_switches,
    distinct,
    flag,
    listed_end_ids,
    number,
    section,
    size,
    token_ids,
)
from maskfront.backbones.registry import Architecture
from maskfront.backbones.tokenizer import Tokenizer, load_tokenizer
from maskfront.errors import UserError

if TYPE_CHECKING:
    import torch

LLAMA_KEYS = {
    "vocab_size": ("vocab_size",),
    "width": ("hidden_size",),
    "depth": ("num_hidden_layers",),
    "heads": ("num_attention_heads",),
    "kv_heads": ("num_key_value_heads", "num_attention_heads"),
    "mlp_width": ("intermediate_size",),
    "rope_theta": ("rope_theta",),
    "norm_eps": ("rms_norm_eps",),
    "max_length": ("max_position_embeddings",),
}
LLAMA_SWITCHES = {
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "use_sliding_window": False,
    "quantization_config": None,
}
_ROPE_KEYS = {
    "default": (),
    "linear": ("factor",),
    "llama3": ("factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings"),
    "yarn": ("factor", "original_max_position_embeddings"),
}
"""The kinds of rotary scaling that the network computes, and the keys that each needs."""
_OPTIONAL_ROPE_KEYS = (
    "attention_factor",
    "beta_fast",
    "beta_slow",
    "llama_4_scaling_beta",
    "mscale",
    "mscale_all_dim",
)


def mlp_modules(ours: str, theirs: str) -> dict[str, tuple[str, ...]]:
    return {
        f"{ours}.gate_up": (f"{theirs}.gate_proj", f"{theirs}.up_proj"),
        f"{ours}.down": (f"{theirs}.down_proj",),
    }


def llama_modules(root: str = "model", head: str = "lm_head") -> dict[str, tuple[str, ...]]:
    layer = root + ".layers.{layer}"
    return {
        "embedding": (f"{root}.embed_tokens",),
        "blocks.attention_norm": (f"{layer}.input_layernorm",),
        "blocks.qkv": tuple(f"{layer}.self_attn.{part}_proj" for part in "qkv"),
        "blocks.q_norm": (f"{layer}.self_attn.q_norm",),
        "blocks.k_norm": (f"{layer}.self_attn.k_norm",),
        "blocks.out": (f"{layer}.self_attn.o_proj",),
        "blocks.mlp_norm": (f"{layer}.post_attention_layernorm",),
        **mlp_modules("blocks.mlp", f"{layer}.mlp"),
        "norm": (f"{root}.norm",),
        "head": (head,),
    }


@dataclass(frozen=True)
class TransformerArchitecture(Architecture):
    """The defaults are Llama's."""

    family: str
    paradigm: Paradigm
    config_keys: Mapping[str, tuple[str, ...]] = field(default_factory=LLAMA_KEYS.copy)
    """For each field of `Shape` without a default, the config keys that may hold it. The first set counts."""
    defaults: Config = field(default_factory=dict)
    """The values of keys that a config may leave out."""
    required: Config = field(default_factory=LLAMA_SWITCHES.copy)
    """Switches of the wider architecture, with the only value that our transformer computes."""
    modules: Mapping[str, tuple[str, ...]] = field(default_factory=llama_modules)
    """Our modules, and the checkpoint's that they are stacked from, with `{layer}` and `{expert}`."""
    options: Callable[[Config, str], Mapping[str, Any]] = lambda config, model: {}
    """The other fields of `Shape`, from the config and the model's name."""
    block_size: int | None = None
    """Unless the config gives one, or a word of the name does, as in `-b32`."""
    mask_tokens: tuple[str, ...] = ()
    """How the tokenizer may spell the mask, for a config without `mask_token_id`."""
    end_tokens: tuple[str, ...] = ()
    """Those of them that the tokenizer has end an answer, as do the ids that `end_files` list."""
    end_files: tuple[str, ...] = ("config.json", "generation_config.json")
    shifted: bool = False
    raw_prompts_open_with_bos: bool = False
    trained_length: int | None = None
    """The most positions that the authors vouch for, if the config allows more."""

    def check(self, checkpoint: Checkpoint) -> None:
        self.shape(checkpoint.config, checkpoint.name)

    def shape(self, config: Config, model: str) -> Shape:
        check_switches(config, self.required, self.family, model)
        rope = dict(rope_settings(config, model))
        config = {**self.defaults, **config, **{key: rope.pop(key) for key in ("rope_theta",) if key in rope}}
        if config.get("mlp_ratio") and config.get("d_model"):
            config["mlp_size_by_ratio"] = number(config, ("mlp_ratio",), model) * size(
                config, ("d_model",), model
            )
        fields = {
            name: (number if name in ("rope_theta", "norm_eps") else size)(config, keys, model)
            for name, keys in self.config_keys.items()
        }
        replaced_theta = section(config, "rope_parameters", model).get("rope_theta")
        if replaced_theta not in (None, fields["rope_theta"]):
            warnings.warn(
                f"config.json of '{model}' has rope_scaling, which replaces rope_parameters as in "
                f"transformers, so rope_theta is {fields['rope_theta']} and not {replaced_theta}. "
                "To keep it, move the scaling's keys into rope_parameters.",
                stacklevel=1,
            )
        derived: dict[str, Any] = {
            "head_dim": size(config, ("head_dim",), model) if config.get("head_dim") else None,
            "tied_head": flag(config, "tie_word_embeddings", model),
            "rope_scaling": _rope_scaling(rope, model),
        }
        return Shape(**{**fields, **derived, **self.options(config, model)})

    def adapted_shape(self, checkpoint: Checkpoint) -> Shape:
        """The shape with the checkpoint's adapter merged, which can add tokens and untie the head."""
        shape, adapter = self.shape(checkpoint.config, checkpoint.name), checkpoint.adapter
        if adapter is None:
            return shape
        tables = [*self.tensor_names("embedding.weight"), *self.tensor_names("head.weight")]
        saved = [adapter.shapes[key][0] for key in map(adapter.replacement, tables) if key]
        tied_head = shape.tied_head and not any(map(adapter.changes, tables))
        return replace(shape, vocab_size=max(saved, default=shape.vocab_size), tied_head=tied_head)

    def tensor_names(self, parameter: str, experts: int = 1) -> list[str]:
        """The checkpoint's tensors that make up one of our parameters, in stacking order."""
        *path, leaf = parameter.split(".")
        layer = path.pop(1) if path[0] == "blocks" else None
        modules = self.modules[".".join(path)]
        indexes = range(experts if "{expert}" in modules[0] else 1)
        return [f"{one.format(layer=layer, expert=index)}.{leaf}" for index in indexes for one in modules]

    def describe(self, checkpoint: Checkpoint) -> Description:
        shape = self.adapted_shape(checkpoint)
        tokenizer = load_tokenizer(checkpoint, qwen2=True)
        info = BackboneInfo(
            name=checkpoint.name,
            family=self.family,
            identity=checkpoint.identity,
            vocab_size=shape.vocab_size,
            width=shape.width,
            kv_width=shape.kv_heads * shape.head_size,
            depth=shape.depth,
            max_length=shape.max_length,
            mask_id=self._mask_id(checkpoint, tokenizer, shape.vocab_size),
            end_ids=self._end_ids(checkpoint, tokenizer, shape.vocab_size),
            opening=self._opening(tokenizer),
            shifted=self.shifted,
            paradigm=self.paradigm,
            block_size=self._block_size(checkpoint),
            trained_length=self.trained_length,
        )
        return Description(checkpoint, info, tokenizer)

    def load(
        self, description: Description, devices: Sequence["torch.device"], dtype: "torch.dtype"
    ) -> "torch.nn.Module":
        from maskfront.backbones.loading.weights import load_transformer

        return load_transformer(description.checkpoint, self, devices, dtype)

    def _mask_id(self, checkpoint: Checkpoint, tokenizer: Tokenizer | None, vocab_size: int) -> int:
        if self.paradigm == "autoregressive":
            return NO_MASK
        spelt = (
            map(tokenizer.token_id, (*self.mask_tokens, tokenizer.role_token("mask"))) if tokenizer else ()
        )
        found = distinct(*token_ids(checkpoint.config, "mask_token_id", checkpoint.name, vocab_size), *spelt)
        if found and found[0] < vocab_size:
            return found[0]
        raise UserError(
            f"config.json of '{checkpoint.name}' lacks the key 'mask_token_id', and no tokenizer beside it "
            f"names a mask token among the model's {vocab_size} tokens. Restore the published files."
        )

    def _end_ids(
        self, checkpoint: Checkpoint, tokenizer: Tokenizer | None, vocab_size: int
    ) -> tuple[int, ...]:
        spelt = map(tokenizer.token_id, self.end_tokens) if tokenizer else ()
        if found := distinct(*listed_end_ids(checkpoint, self.end_files, vocab_size), *spelt):
            return found
        raise UserError(
            f"config.json of '{checkpoint.name}' lacks the key 'eos_token_id', and no tokenizer beside it "
            "has an end token. Restore the published files."
        )

    def _opening(self, tokenizer: Tokenizer | None) -> tuple[int, ...]:
        if tokenizer and self.raw_prompts_open_with_bos:
            return distinct(tokenizer.token_id(tokenizer.role_token("bos")))
        return tokenizer.framing()[0] if tokenizer and self.paradigm != "masked" else ()

    def _block_size(self, checkpoint: Checkpoint) -> int | None:
        if self.paradigm in ("masked", "autoregressive"):
            return None if self.paradigm == "masked" else 1
        named = [
            int(word[1:]) for word in name_words(checkpoint.base.title) if re.fullmatch(r"b[1-9]\d*", word)
        ]
        usual = {"usual": named[-1] if named else self.block_size}
        return size(checkpoint.config | usual, ("block_size", "usual"), checkpoint.name)


def rope_settings(config: Config, model: str) -> Config:
    """As in `transformers`, `rope_scaling` replaces the whole of `rope_parameters`."""
    return section(config, "rope_scaling", model) or section(config, "rope_parameters", model)


def _rope_scaling(rope: dict[str, Any], model: str) -> dict[str, Any]:
    kind = str(rope.get("rope_type") or rope.get("type") or "default")
    if kind not in _ROPE_KEYS:
        raise UserError(
            f"config.json of '{model}' scales its rotary positions as {kind!r}, but maskfront computes only "
            f"{', '.join(_ROPE_KEYS)}. Use a checkpoint with one of those."
        )
    for key in (*_ROPE_KEYS[kind], *filter(rope.get, _OPTIONAL_ROPE_KEYS)):
        number(rope, (key,), model)
    return {} if kind == "default" else {**rope, "rope_type": kind}

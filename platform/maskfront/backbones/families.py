"""LLaDA and Dream are one network, MDLM and SEDD another. A family says how its checkpoints spell theirs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from maskfront.errors import UserError


@dataclass(frozen=True)
class Shape:
    vocab_size: int
    width: int
    depth: int
    heads: int
    kv_heads: int
    mlp_width: int
    rope_theta: float
    norm_eps: float
    max_length: int
    qkv_bias: bool = False

    @property
    def head_size(self) -> int:
        return self.width // self.heads


@dataclass(frozen=True)
class Family:
    name: str
    config_keys: Mapping[str, tuple[str, ...]]
    """For each field of `Shape`, the config keys that may hold it. The first that is not null counts."""
    required: Mapping[str, Any]
    """Switches of the wider architecture, with the only value that our transformer computes."""
    modules: Mapping[str, tuple[str, ...]]
    """Our modules and the checkpoint's that they are stacked from. `{}` stands for the layer."""
    end_of_turn: str
    qkv_bias: bool = False
    shifted: bool = False
    raw_prompts_open_with_bos: bool = False

    def shape(self, config: Mapping[str, Any], model: str) -> Shape:
        _check_switches(config, self.required, self.name, model)
        if config.get("mlp_ratio") and config.get("d_model"):
            config = {**config, "mlp_size_by_ratio": config["mlp_ratio"] * config["d_model"]}
        sizes = {field: first_key(config, keys, model) for field, keys in self.config_keys.items()}
        return Shape(**sizes, qkv_bias=self.qkv_bias)

    def tensor_names(self, parameter: str) -> list[str]:
        """The checkpoint's tensors that make up one of our parameters, in stacking order."""
        *path, leaf = parameter.split(".")
        layer = path.pop(1) if path[0] == "blocks" else None
        return [f"{module.format(layer)}.{leaf}" for module in self.modules[".".join(path)]]


@dataclass(frozen=True)
class DitShape:
    vocab_size: int
    """With the mask, which is the last token."""
    width: int
    depth: int
    heads: int
    condition_width: int
    max_length: int
    timed: bool


_DIT_NAMES = {
    "embedding.weight": "vocab_embed.embedding",
    "frequencies": "rotary_emb.inv_freq",
    "sigma_map.": "sigma_map.mlp.",
    "modulation.": "output_layer.adaLN_modulation.",
    "norm.": "output_layer.norm_final.",
    "head.": "output_layer.linear.",
}


@dataclass(frozen=True)
class DitFamily:
    name: str
    config_keys: Mapping[str, str]
    """For each size of `DitShape`, its config key. Dots reach into nested objects."""
    required: Mapping[str, Any]
    tensor_prefix: str = ""
    scores: bool = False
    """It gives scores, which always depend on the time, and its config does not count the mask."""
    prompts_open_with_eos: bool = False

    def shape(self, config: Mapping[str, Any], model: str) -> DitShape:
        flat = dict(config)
        for key, inner in config.items():
            if isinstance(inner, Mapping):
                flat |= {f"{key}.{name}": value for name, value in inner.items()}
        _check_switches(flat, self.required, self.name, model)
        sizes = {field: first_key(flat, (key,), model) for field, key in self.config_keys.items()}
        for field, size in sizes.items():
            if type(size) is not int or size < 1:
                raise UserError(
                    f"config.json of '{model}' sets {self.config_keys[field]} to {size!r}, which is no size. "
                    "Restore the published file."
                )
        sizes["vocab_size"] += self.scores
        return DitShape(**sizes, timed=self.scores or bool(config.get("time_conditioning")))

    def tensor_name(self, parameter: str) -> str:
        ours = next((start for start in _DIT_NAMES if parameter.startswith(start)), "")
        return self.tensor_prefix + _DIT_NAMES.get(ours, "") + parameter.removeprefix(ours)


def _check_switches(config: Mapping[str, Any], required: Mapping[str, Any], family: str, model: str) -> None:
    for key, value in required.items():
        if config.get(key, value) not in (value, None):
            raise UserError(
                f"config.json of '{model}' sets {key} to {config[key]!r}, but the {family} backbone "
                f"supports only {value!r}. Use a checkpoint with the published architecture."
            )


def first_key(config: Mapping[str, Any], keys: tuple[str, ...], model: str) -> Any:
    for key in keys:
        if config.get(key) is not None:
            return config[key]
    raise UserError(f"config.json of '{model}' lacks the key '{keys[0]}'. Restore the published file.")


_LLADA_BLOCK = "model.transformer.blocks.{}."
LLADA = Family(
    name="llada",
    config_keys={
        "vocab_size": ("embedding_size", "vocab_size"),
        "width": ("d_model",),
        "depth": ("n_layers",),
        "heads": ("n_heads",),
        "kv_heads": ("n_kv_heads", "n_heads"),
        "mlp_width": ("mlp_hidden_size", "mlp_size_by_ratio"),
        "rope_theta": ("rope_theta",),
        "norm_eps": ("rms_norm_eps",),
        "max_length": ("max_sequence_length",),
    },
    required={
        "block_type": "llama",
        "activation_type": "silu",
        "layer_norm_type": "rms",
        "layer_norm_with_affine": True,
        "rope": True,
        "block_group_size": 1,
        "alibi": False,
        "attention_layer_norm": False,
        "include_bias": False,
        "include_qkv_bias": False,
        "bias_for_layer_norm": False,
        "input_emb_norm": False,
        "scale_logits": False,
        "weight_tying": False,
    },
    modules={
        "embedding": ("model.transformer.wte",),
        "blocks.attention_norm": (_LLADA_BLOCK + "attn_norm",),
        "blocks.qkv": tuple(f"{_LLADA_BLOCK}{part}_proj" for part in "qkv"),
        "blocks.out": (_LLADA_BLOCK + "attn_out",),
        "blocks.mlp_norm": (_LLADA_BLOCK + "ff_norm",),
        "blocks.gate_up": (_LLADA_BLOCK + "ff_proj", _LLADA_BLOCK + "up_proj"),
        "blocks.down": (_LLADA_BLOCK + "ff_out",),
        "norm": ("model.transformer.ln_f",),
        "head": ("model.transformer.ff_out",),
    },
    end_of_turn="<|eot_id|>",
)

_DREAM_BLOCK = "model.layers.{}."
DREAM = Family(
    name="dream",
    config_keys={
        "vocab_size": ("vocab_size",),
        "width": ("hidden_size",),
        "depth": ("num_hidden_layers",),
        "heads": ("num_attention_heads",),
        "kv_heads": ("num_key_value_heads", "num_attention_heads"),
        "mlp_width": ("intermediate_size",),
        "rope_theta": ("rope_theta",),
        "norm_eps": ("rms_norm_eps",),
        "max_length": ("max_position_embeddings",),
    },
    required={
        "hidden_act": "silu",
        "tie_word_embeddings": False,
        "rope_scaling": None,
        "use_sliding_window": False,
    },
    modules={
        "embedding": ("model.embed_tokens",),
        "blocks.attention_norm": (_DREAM_BLOCK + "input_layernorm",),
        "blocks.qkv": tuple(f"{_DREAM_BLOCK}self_attn.{part}_proj" for part in "qkv"),
        "blocks.out": (_DREAM_BLOCK + "self_attn.o_proj",),
        "blocks.mlp_norm": (_DREAM_BLOCK + "post_attention_layernorm",),
        "blocks.gate_up": (_DREAM_BLOCK + "mlp.gate_proj", _DREAM_BLOCK + "mlp.up_proj"),
        "blocks.down": (_DREAM_BLOCK + "mlp.down_proj",),
        "norm": ("model.norm",),
        "head": ("lm_head",),
    },
    end_of_turn="<|im_end|>",
    qkv_bias=True,
    shifted=True,
    raw_prompts_open_with_bos=True,
)

MDLM = DitFamily(
    name="mdlm",
    config_keys={
        "vocab_size": "vocab_size",
        "width": "hidden_dim",
        "depth": "n_blocks",
        "heads": "n_heads",
        "condition_width": "cond_dim",
        "max_length": "model_length",
    },
    required={},
    tensor_prefix="backbone.",
    prompts_open_with_eos=True,
)

SEDD = DitFamily(
    name="sedd",
    config_keys={
        "vocab_size": "tokens",
        "width": "model.hidden_size",
        "depth": "model.n_blocks",
        "heads": "model.n_heads",
        "condition_width": "model.cond_dim",
        "max_length": "model.length",
    },
    required={"graph.type": "absorb", "noise.type": "loglinear", "model.scale_by_sigma": True},
    scores=True,
)

FAMILIES = {family.name: family for family in (LLADA, DREAM)}
DIT_FAMILIES = {family.name: family for family in (MDLM, SEDD)}
MASKED_LM = "masked_lm"
"""The family of every checkpoint that goes through the `transformers` adapter."""

TRANSPARENT_MASKED_LMS = frozenset({"bert", "distilbert", "modernbert", "roberta", "xlm-roberta"})
"""Model types whose attention we are tested to replace. Other masked LMs run one plain pass at a time."""

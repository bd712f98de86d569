"""The families that share one transformer. Each row says where its checkpoints differ from Llama's."""

from typing import Any

from maskfront.backbones.architectures.shape import ExpertShape
from maskfront.backbones.architectures.transformer import (
    LLAMA_SWITCHES,
    TransformerArchitecture,
    llama_modules,
    mlp_modules,
    rope_settings,
)
from maskfront.backbones.loading.config import Config, flag, number, size
from maskfront.errors import UserError

_LLADA_BLOCK = "model.transformer.blocks.{layer}."
LLADA = TransformerArchitecture(
    "llada",
    "masked",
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
        "quantization_config": None,
    },
    modules={
        "embedding": ("model.transformer.wte",),
        "blocks.attention_norm": (_LLADA_BLOCK + "attn_norm",),
        "blocks.qkv": tuple(f"{_LLADA_BLOCK}{part}_proj" for part in "qkv"),
        "blocks.out": (_LLADA_BLOCK + "attn_out",),
        "blocks.mlp_norm": (_LLADA_BLOCK + "ff_norm",),
        "blocks.mlp.gate_up": (_LLADA_BLOCK + "ff_proj", _LLADA_BLOCK + "up_proj"),
        "blocks.mlp.down": (_LLADA_BLOCK + "ff_out",),
        "norm": ("model.transformer.ln_f",),
        "head": ("model.transformer.ff_out",),
    },
    options=lambda config, model: {"tied_head": False},  # Its switch for that is `weight_tying`.
    end_tokens=("<|eot_id|>",),
    end_files=("config.json",),
)

DREAM = TransformerArchitecture(
    "dream",
    "masked",
    required={
        "hidden_act": "silu",
        "tie_word_embeddings": False,
        "rope_scaling": None,
        "use_sliding_window": False,
        "quantization_config": None,
    },
    options=lambda config, model: {"qkv_bias": True},
    end_tokens=("<|im_end|>", "<|dlm_pad|>"),  # The second is DiffuCoder's padding.
    end_files=("config.json",),
    shifted=True,
    raw_prompts_open_with_bos=True,
    trained_length=2048,  # Its config has the 131,072 of Qwen2.5, which it started from.
)

SDAR = TransformerArchitecture(
    "sdar",
    "block",
    options=lambda config, model: {"qk_norm": True},
    block_size=4,
    mask_tokens=("<|MASK|>", "<MASK>"),
    end_tokens=("<|endoftext|>", "<|im_end|>"),
)


def _llada2_options(config: Config, model: str) -> dict[str, Any]:
    if config.get("expert_capacity"):
        raise UserError(
            f"config.json of '{model}' sets expert_capacity, as LLaDA2.2 does. That model routes whole "
            "blocks and shifts tokens, which maskfront does not compute. Use LLaDA2.0 or LLaDA2.1."
        )
    width = size(config, ("moe_intermediate_size",), model)
    count = size(config, ("num_experts",), model)
    groups = size(config, ("n_group",), model, most=count)
    if count % groups:
        raise UserError(
            f"config.json of '{model}' sets n_group to {groups}, which does not divide its {count} experts. "
            "Restore the published file."
        )
    experts = ExpertShape(
        count=count,
        per_token=size(config, ("num_experts_per_tok",), model, most=count),
        width=width,
        shared_width=width * size(config, ("num_shared_experts",), model),
        groups=groups,
        kept_groups=size(config, ("topk_group",), model, most=groups),
        scale=number(config, ("routed_scaling_factor",), model),
        dense_layers=size(config, ("first_k_dense_replace",), model, least=0),
    )
    rotary = {**config, **rope_settings(config, model)}
    return {
        "experts": experts,
        "qk_norm": flag(config, "use_qk_norm", model, default=True),
        "rotary_share": number(rotary, ("partial_rotary_factor",), model, most=1),
    }


_LLADA2_LAYER = "model.layers.{layer}."
LLADA2 = TransformerArchitecture(
    "llada2",
    "block",
    required={**LLAMA_SWITCHES, "use_bias": False, "use_qkv_bias": False, "norm_head": False},
    modules={
        **llama_modules(),
        "embedding": ("model.word_embeddings",),
        "blocks.qkv": (_LLADA2_LAYER + "attention.query_key_value",),
        "blocks.q_norm": (_LLADA2_LAYER + "attention.query_layernorm",),
        "blocks.k_norm": (_LLADA2_LAYER + "attention.key_layernorm",),
        "blocks.out": (_LLADA2_LAYER + "attention.dense",),
        "blocks.mlp.router": (_LLADA2_LAYER + "mlp.gate",),
        **mlp_modules("blocks.mlp.experts", _LLADA2_LAYER + "mlp.experts.{expert}"),
        **mlp_modules("blocks.mlp.shared", _LLADA2_LAYER + "mlp.shared_experts"),
    },
    options=_llada2_options,
    block_size=32,
    mask_tokens=("<|mask|>",),
    end_tokens=("<|endoftext|>", "<|role_end|>"),
)

NEMOTRON = TransformerArchitecture(
    "nemotron",
    "hybrid",
    required={**LLAMA_SWITCHES, "dlm_paradigm": "bidirectional", "sliding_window": None},
    modules=llama_modules("encoder", "diffusion_head"),
    block_size=32,
    mask_tokens=("<SPECIAL_100>",),
    end_tokens=("<|im_end|>",),
)


def _check_is_causal_lm(config: Config, model: str) -> None:
    """Refuse classifiers and converted diffusion models, which keep the `model_type` of their base."""
    classes = config.get("architectures") or []
    classes = classes if isinstance(classes, list) else [classes]
    if classes and not any(str(name).endswith("ForCausalLM") for name in classes):
        raise UserError(
            f"config.json of '{model}' sets architectures to {classes[0]}, which is no causal LM. "
            "Use a checkpoint whose class ends in ForCausalLM."
        )
    if config.get("auto_map") and config.get("mask_token_id") is not None:
        raise UserError(
            f"config.json of '{model}' has an auto_map and a mask_token_id, so it is a diffusion model "
            f"converted from {config['model_type']} and needs its own code. Use a model of a family that "
            "`maskfront list` shows, or remove mask_token_id if it is an ordinary causal LM."
        )


def _causal_options(config: Config, model: str) -> dict[str, Any]:
    _check_is_causal_lm(config, model)
    kind = config["model_type"]
    options: dict[str, Any] = {"qkv_bias": kind == "qwen2", "qk_norm": kind == "qwen3"}
    if kind == "mistral" and config.get("sliding_window", True):
        window = size({"sliding_window": 4096, **config}, ("sliding_window",), model)
        # Up to that length the window hides nothing.
        options["max_length"] = min(window, config["max_position_embeddings"])
    return options


CAUSAL_LM = TransformerArchitecture(
    "causal_lm",
    "autoregressive",
    defaults={"rope_theta": 10000.0},  # Llama 2's config is older than this key.
    options=_causal_options,
)

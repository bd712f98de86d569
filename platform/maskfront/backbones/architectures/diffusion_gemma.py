"""DiffusionGemma, for text. Its vision tower is never loaded."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from maskfront.backbones.description import Description
from maskfront.backbones.info import NO_MASK, BackboneInfo
from maskfront.backbones.loading.checkpoint import Checkpoint
from maskfront.backbones.loading.config import (
    Config,
    check_switches,
    distinct,
    first_key,
    listed_end_ids,
    number,
    section,
    size,
    token_ids,
)
from maskfront.backbones.registry import Architecture
from maskfront.backbones.tokenizer import load_tokenizer
from maskfront.errors import UserError

if TYPE_CHECKING:
    import torch

_SLIDING, _FULL = "sliding_attention", "full_attention"
_REQUIRED = {
    "hidden_activation": "gelu_pytorch_tanh",
    "attention_bias": False,
    "tie_word_embeddings": True,
    "rope_scaling": None,
    "quantization_config": None,
}
_THOUGHT_TOKENS = ("<|channel>", "<channel|>")


@dataclass(frozen=True)
class AttentionShape:
    kv_heads: int
    head_size: int
    rope_theta: float
    rotary_share: float
    """Of the pairs of channels, from the first. Their angles are those of the whole head."""
    window: int | None


@dataclass(frozen=True)
class GemmaShape:
    vocab_size: int
    width: int
    heads: int
    layers: tuple[AttentionShape, ...]
    mlp_width: int
    experts: int
    experts_per_token: int
    expert_width: int
    norm_eps: float
    logit_cap: float
    max_length: int


class DiffusionGemmaArchitecture(Architecture):
    family = "diffusion_gemma"

    def check(self, checkpoint: Checkpoint) -> None:
        self.shape(checkpoint.config, checkpoint.name)

    def shape(self, config: Config, model: str) -> GemmaShape:
        text = first_key(config, ("text_config",), model, lambda one: isinstance(one, dict), "JSON object")
        check_switches({**config, **text}, _REQUIRED, self.family, model)
        kinds = first_key(text, ("layer_types",), model, lambda one: isinstance(one, list), "list")
        experts, cap = size(text, ("num_experts",), model), "final_logit_softcapping"
        return GemmaShape(
            vocab_size=size(text, ("vocab_size",), model),
            width=size(text, ("hidden_size",), model),
            heads=size(text, ("num_attention_heads",), model),
            layers=tuple(_attention_shape(text, layer, kind, model) for layer, kind in enumerate(kinds)),
            mlp_width=size(text, ("intermediate_size",), model),
            experts=experts,
            experts_per_token=size(text, ("top_k_experts",), model, most=experts),
            expert_width=size(text, ("moe_intermediate_size",), model),
            norm_eps=number(text, ("rms_norm_eps",), model),
            logit_cap=number(text, (cap,), model) if text.get(cap) else 30.0,
            max_length=size(text, ("max_position_embeddings",), model),
        )

    def tensor_name(self, parameter: str) -> str:
        """The network bears the decoder's names, but for these."""
        name = parameter.replace("blocks.", "layers.").replace("embedding.", "embed_tokens.")
        if name.endswith("encoder_scalar"):
            return "model.encoder.language_model." + name.replace("encoder_scalar", "layer_scalar")
        return "model.decoder." + re.sub(r"experts\.(\w+)\.weight", r"experts.\1_proj", name)

    def describe(self, checkpoint: Checkpoint) -> Description:
        config, name = checkpoint.config, checkpoint.name
        shape, tokenizer = self.shape(config, name), load_tokenizer(checkpoint)
        if checkpoint.adapter:
            warnings.warn(
                f"the encoder and the decoder of '{name}' share their weights, so its adapter acts on both, "
                "as after peft's `merge_and_unload()`. Unmerged, it may have been trained on one alone.",
                stacklevel=1,
            )
        text, files = config["text_config"], ("config.json", "generation_config.json")
        end_ids = listed_end_ids(checkpoint, files, shape.vocab_size) or token_ids(
            text, "eos_token_id", name, shape.vocab_size
        )
        if not end_ids:
            raise UserError(
                f"config.json of '{name}' lacks the key 'eos_token_id'. Restore the published file."
            )
        info = BackboneInfo(
            name=name,
            family=self.family,
            identity=checkpoint.identity,
            vocab_size=shape.vocab_size,
            width=shape.width,
            kv_width=max(layer.kv_heads * layer.head_size for layer in shape.layers),
            depth=len(shape.layers),
            max_length=shape.max_length,
            mask_id=NO_MASK,
            end_ids=distinct(*end_ids),
            opening=distinct(*token_ids(text, "bos_token_id", name, shape.vocab_size)),
            paradigm="uniform",
            block_size=size(config, ("canvas_length",), name),
            thought_ids=distinct(*map(tokenizer.token_id, _THOUGHT_TOKENS)) if tokenizer else (),
        )
        return Description(checkpoint, info, tokenizer)

    def load(
        self, description: Description, devices: Sequence["torch.device"], dtype: "torch.dtype"
    ) -> "torch.nn.Module":
        from maskfront.backbones.loading.weights import load_network
        from maskfront.backbones.models.diffusion_gemma import DiffusionGemma

        checkpoint = description.checkpoint
        shape = self.shape(checkpoint.config, checkpoint.name)
        return load_network(checkpoint, lambda: DiffusionGemma(shape), self.tensor_name, devices, dtype)


def _attention_shape(text: Config, layer: int, kind: str, model: str) -> AttentionShape:
    rope = section(section(text, "rope_parameters", model), str(kind), model)
    if kind not in (_SLIDING, _FULL) or rope.get("rope_type") not in ("default", "proportional"):
        raise UserError(
            f"config.json of '{model}' has a layer of type {kind!r} with the rope_type "
            f"{rope.get('rope_type')!r}, which maskfront does not compute. Restore the published file."
        )
    is_full = kind == _FULL
    # The published config has `global_` keys. One that transformers saved lists each such layer instead.
    own = {int(index): one for index, one in section(text, "per_layer_config", model).items()}.get(layer, {})
    keys = [("num_global_key_value_heads", "num_key_value_heads"), ("global_head_dim", "head_dim")]
    kv_heads, head_size = (size({**text, **own}, pair if is_full else pair[1:], model) for pair in keys)
    return AttentionShape(
        kv_heads,
        head_size,
        rope_theta=number(rope, ("rope_theta",), model),
        rotary_share=number(
            {"partial_rotary_factor": 1.0, **rope}, ("partial_rotary_factor",), model, most=1
        ),
        window=None if is_full else size(text, ("sliding_window",), model),
    )


DIFFUSION_GEMMA = DiffusionGemmaArchitecture()

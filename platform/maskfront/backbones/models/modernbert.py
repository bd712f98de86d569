"""ModernBERT without `transformers`, whose import takes a worker longer than everything else it starts with.

A checkpoint that is at all unusual is left to `masked_lm`. Shape suffixes are in `batch`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import gelu

from maskfront.backbones.batch import Batch
from maskfront.backbones.kernels.blocked import BlockedLinear, tile_rows
from maskfront.backbones.loading.checkpoint import Checkpoint
from maskfront.backbones.models.rotary import rotated, turns

_USUAL = {
    "hidden_activation": "gelu",
    "classifier_activation": "gelu",
    "attention_bias": False,
    "mlp_bias": False,
    "norm_bias": False,
    "classifier_bias": False,
    "decoder_bias": True,
    "tie_word_embeddings": True,
    "rope_scaling": None,
    "quantization_config": None,
}
DEVICES = ("cpu",)
"""Those that it has been proved on."""
_GLOBAL, _LOCAL = "full_attention", "sliding_attention"


@dataclass(frozen=True)
class Reach:
    """How a layer attends."""

    rope_theta: float
    window: int | None


class Block(nn.Module):
    def __init__(self, config: Mapping[str, Any], layer: int, reach: Reach) -> None:
        super().__init__()
        width, inner = config["hidden_size"], config["intermediate_size"]
        self.layer, self.reach, self.heads = layer, reach, config["num_attention_heads"]
        self.attn_norm = _norm(config) if layer else nn.Identity()
        self.attn = nn.ModuleDict({"Wqkv": _linear(width, 3 * width), "Wo": _linear(width, width)})
        self.mlp_norm = _norm(config)
        self.mlp = nn.ModuleDict({"Wi": _linear(width, 2 * inner), "Wo": _linear(inner, width)})

    def forward(self, x_TD: Tensor, cos_T1E: Tensor, sin_T1E: Tensor, batch: Batch) -> Tensor:
        """Adds to `x_TD` in place."""
        qkv_THE = self.attn["Wqkv"](self.attn_norm(x_TD)).unflatten(1, (3 * self.heads, -1))
        q_THE, kv_T2HE = rotated(qkv_THE, self.heads, cos_T1E, sin_T1E)
        mixed_THE = batch.attend(self.layer, q_THE, kv_T2HE, self.reach.window)
        # A piece at a time stays in the processor's cache, and its products need not be joined.
        rows = tile_rows(len(x_TD)) if isinstance(self.mlp["Wi"], BlockedLinear) else len(x_TD)
        for x, mixed in zip(x_TD.split(rows), mixed_THE.flatten(1).split(rows), strict=True):
            x += self.attn["Wo"](mixed)
            up, gate = self.mlp["Wi"](self.mlp_norm(x)).chunk(2, -1)
            x += self.mlp["Wo"](gelu(up.contiguous()).mul_(gate))
        return x_TD


class ModernBert(nn.Module):
    def __init__(self, config: Mapping[str, Any], reaches: list[Reach]) -> None:
        """On the meta device, to be given its tensors."""
        super().__init__()
        width, vocabulary = config["hidden_size"], config["vocab_size"]
        self._head_size, self._reaches = width // config["num_attention_heads"], reaches
        self.embedding = nn.Embedding.from_pretrained(torch.empty(vocabulary, width, device="meta"))
        self.embedding_norm = _norm(config)
        self.layers = nn.ModuleList(Block(config, layer, reach) for layer, reach in enumerate(reaches))
        self.transform = nn.Sequential(_norm(config), _linear(width, width), nn.GELU(), _norm(config))
        self.head = nn.Linear(width, vocabulary, device="meta")

    def forward(self, batch: Batch) -> Tensor:
        """The head's input for every token of the batch."""
        size = self._head_size
        channels = torch.arange(0, size, 2, device=batch.device, dtype=torch.float32)
        turned = {
            reach: turns(batch.positions[:, None, None] / reach.rope_theta ** (channels / size))
            for reach in set(self._reaches)
        }
        x_TD = batch.tap(0, self.embedding_norm(batch.edit_embeddings(self.embedding(batch.ids))))
        for layers_done, (layer, reach) in enumerate(zip(self.layers, self._reaches, strict=True), 1):
            x_TD = batch.tap(layers_done, layer(x_TD, *turned[reach], batch))
        return self.transform(x_TD)


_PUBLISHED = {
    "embedding.weight": "model.embeddings.tok_embeddings.weight",
    "embedding_norm.weight": "model.embeddings.norm.weight",
    "transform.0.weight": "model.final_norm.weight",
    "transform.1.weight": "head.dense.weight",
    "transform.3.weight": "head.norm.weight",
    "head.bias": "decoder.bias",
}
"""The layers' tensors have their published names, but for the prefix."""


def load_modernbert(checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype) -> ModernBert | None:
    """None for another model or device, settings that are not built here, LoRA, or a damaged file."""
    config = checkpoint.config
    if checkpoint.model_type != "modernbert" or device.type not in DEVICES:
        return None
    if checkpoint.adapter or any(config.get(k, v) != v for k, v in _USUAL.items()):
        return None
    try:
        network = ModernBert(config, _reaches(config))
        stored = {name: one for shard in checkpoint.shards() for name, one in load_file(shard).items()}
        blanks = {name: one for name, one in network.state_dict().items() if name != "head.weight"}
        tensors = {name: stored[_PUBLISHED.get(name, f"model.{name}")] for name in blanks}
    except (KeyError, TypeError, SafetensorError):
        return None
    is_untied = "decoder.weight" in stored and not stored["decoder.weight"].equal(tensors["embedding.weight"])
    if is_untied or any(tensors[name].shape != blank.shape for name, blank in blanks.items()):
        return None
    network.load_state_dict(
        {name: one.to(device, dtype) for name, one in tensors.items()}, False, assign=True
    )
    network.head.weight = network.embedding.weight
    return network.requires_grad_(False).eval()


def _reaches(config: Mapping[str, Any]) -> list[Reach]:
    """From a config of transformers 4 or 5. Positions that are scaled raise a KeyError."""
    if ropes := config.get("rope_parameters"):
        thetas = {kind: rope["rope_theta"] for kind, rope in ropes.items() if rope["rope_type"] == "default"}
    else:
        thetas = {_GLOBAL: config["global_rope_theta"], _LOCAL: config["local_rope_theta"]}
    kinds = config.get("layer_types") or [
        _LOCAL if layer % config["global_attn_every_n_layers"] else _GLOBAL
        for layer in range(config["num_hidden_layers"])
    ]
    windows = {_GLOBAL: None, _LOCAL: config["local_attention"] // 2}
    return [Reach(float(thetas[kind]), windows[kind]) for kind in kinds]


def _norm(config: Mapping[str, Any]) -> nn.LayerNorm:
    return nn.LayerNorm(config["hidden_size"], config.get("norm_eps", 1e-5), bias=False, device="meta")


def _linear(inputs: int, outputs: int) -> nn.Linear:
    return nn.Linear(inputs, outputs, bias=False, device="meta")

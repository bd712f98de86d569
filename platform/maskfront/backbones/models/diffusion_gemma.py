"""DiffusionGemma's text network. One set of weights encodes finished text and denoises the canvas.

The rows that a feed stores in its cache are the encoder's, and the others the decoder's, so one pass can do
both. The modules bear the checkpoint's names. Shape suffixes are in `batch`.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, rms_norm

from maskfront.backbones.architectures.diffusion_gemma import AttentionShape, GemmaShape
from maskfront.backbones.batch import Batch
from maskfront.backbones.models.mlp import Experts
from maskfront.backbones.models.rotary import plain_periods, rotate, turns


def _gelu_gated(gate_up: Tensor) -> Tensor:
    gate, up = gate_up.chunk(2, -1)
    return gelu(gate, approximate="tanh").mul_(up)


def _rms(x: Tensor, eps: float) -> Tensor:
    return rms_norm(x, x.shape[-1:], eps=eps)


class GeluMlp(nn.Module):
    def __init__(self, shape: GemmaShape) -> None:
        super().__init__()
        self.gate_proj = nn.Linear(shape.width, shape.mlp_width, bias=False)
        self.up_proj = nn.Linear(shape.width, shape.mlp_width, bias=False)
        self.down_proj = nn.Linear(shape.mlp_width, shape.width, bias=False)

    def forward(self, x_TD: Tensor) -> Tensor:
        return self.down_proj(gelu(self.gate_proj(x_TD), approximate="tanh").mul_(self.up_proj(x_TD)))


class SelfConditioning(GeluMlp):
    def __init__(self, shape: GemmaShape) -> None:
        super().__init__(shape)
        self.pre_norm = nn.RMSNorm(shape.width, shape.norm_eps)

    def forward(self, x_TD: Tensor) -> Tensor:
        return super().forward(self.pre_norm(x_TD))


class Attention(nn.Module):
    def __init__(self, shape: GemmaShape, layer: int) -> None:
        super().__init__()
        self.own, self.layer, self.eps = shape.layers[layer], layer, shape.norm_eps
        size, kv_width = self.own.head_size, self.own.kv_heads * self.own.head_size
        self.q_proj = nn.Linear(shape.width, shape.heads * size, bias=False)
        self.k_proj = nn.Linear(shape.width, kv_width, bias=False)
        self.v_proj = nn.Linear(shape.width, kv_width, bias=False) if self.own.window else None
        self.o_proj = nn.Linear(shape.heads * size, shape.width, bias=False)
        self.q_norm, self.k_norm = nn.RMSNorm(size, shape.norm_eps), nn.RMSNorm(size, shape.norm_eps)

    def forward(self, x_TD: Tensor, cos: Tensor, sin: Tensor, batch: Batch) -> Tensor:
        by_head = (len(x_TD), -1, self.own.head_size)
        q_THE, k_THE = self.q_proj(x_TD).view(by_head), self.k_proj(x_TD).view(by_head)
        v_THE = _rms(self.v_proj(x_TD).view(by_head) if self.v_proj else k_THE, self.eps)
        kv_T2HE = torch.stack((rotate(self.k_norm(k_THE), cos, sin), v_THE), 1)
        window = self.own.window and self.own.window - 1
        mixed_THE = batch.attend(self.layer, rotate(self.q_norm(q_THE), cos, sin), kv_T2HE, window, scale=1.0)
        return self.o_proj(mixed_THE.flatten(1))


class Router(nn.Module):
    def __init__(self, shape: GemmaShape) -> None:
        super().__init__()
        self.shape = shape
        self.proj = nn.Linear(shape.width, shape.experts, bias=False)
        self.scale = nn.Parameter(torch.ones(shape.width))
        self.per_expert_scale = nn.Parameter(torch.ones(shape.experts))

    def forward(self, x_TD: Tensor) -> tuple[Tensor, Tensor]:
        shape = self.shape
        logits = self.proj(rms_norm(x_TD, (shape.width,), self.scale, shape.norm_eps) * shape.width**-0.5)
        best_TK, chosen_TK = logits.topk(shape.experts_per_token, sorted=False)
        return chosen_TK, best_TK.float().softmax(1) * self.per_expert_scale[chosen_TK]


class GemmaBlock(nn.Module):
    def __init__(self, shape: GemmaShape, layer: int) -> None:
        super().__init__()

        def norm() -> nn.RMSNorm:
            return nn.RMSNorm(shape.width, shape.norm_eps)

        self.kv_shape = (shape.layers[layer].kv_heads, shape.layers[layer].head_size)
        self.self_attn, self.mlp, self.router = Attention(shape, layer), GeluMlp(shape), Router(shape)
        self.experts = Experts(shape.experts, shape.width, shape.expert_width)
        self.input_layernorm, self.post_attention_layernorm = norm(), norm()
        self.pre_feedforward_layernorm, self.post_feedforward_layernorm_1 = norm(), norm()
        self.pre_feedforward_layernorm_2, self.post_feedforward_layernorm_2 = norm(), norm()
        self.post_feedforward_layernorm = norm()
        self.layer_scalar, self.encoder_scalar = nn.Parameter(torch.ones(1)), nn.Parameter(torch.ones(1))

    def forward(self, x_TD: Tensor, cos: Tensor, sin: Tensor, encodes_T1: Tensor, batch: Batch) -> Tensor:
        x_TD = x_TD + self.post_attention_layernorm(
            self.self_attn(self.input_layernorm(x_TD), cos, sin, batch)
        )
        dense = self.post_feedforward_layernorm_1(self.mlp(self.pre_feedforward_layernorm(x_TD)))
        routed = self.experts(self.pre_feedforward_layernorm_2(x_TD), *self.router(x_TD), _gelu_gated)
        x_TD = x_TD + self.post_feedforward_layernorm(dense + self.post_feedforward_layernorm_2(routed))
        return x_TD.mul_(torch.where(encodes_T1, self.encoder_scalar, self.layer_scalar))


class CappedHead(nn.Module):
    """It is not affine, so no guidance can mix its inputs."""

    def __init__(self, embedding: nn.Embedding, cap: float) -> None:
        super().__init__()
        self.linear = nn.Linear(embedding.embedding_dim, embedding.num_embeddings, bias=False)
        self.linear.weight, self.cap = embedding.weight, cap

    def forward(self, x_TD: Tensor) -> Tensor:
        return self.linear(x_TD).float().div_(self.cap).tanh_().mul_(self.cap)


class DiffusionGemma(nn.Module):
    def __init__(self, shape: GemmaShape) -> None:
        super().__init__()
        self.shape = shape
        self.embedding = nn.Embedding(shape.vocab_size, shape.width)
        self.self_conditioning = SelfConditioning(shape)
        self.blocks = nn.ModuleList(GemmaBlock(shape, layer) for layer in range(len(shape.layers)))
        self.norm = nn.RMSNorm(shape.width, shape.norm_eps)
        self.head = CappedHead(self.embedding, shape.logit_cap)

    def forward(self, batch: Batch) -> Tensor:
        """The head's input for every token of the batch."""
        encodes = [np.arange(len(feed.ids)) < (feed.stored or 0) for feed in batch.feeds]
        encodes_T1 = batch.tensor(np.concatenate(encodes))[:, None]
        turned = {kind: _turns(kind, batch.positions) for kind in set(self.shape.layers)}
        x_TD = batch.tap(0, self._embedded(batch, encodes_T1))
        for layers_done, (block, kind) in enumerate(zip(self.blocks, self.shape.layers, strict=True), 1):
            x_TD = batch.tap(layers_done, block(x_TD, *turned[kind], encodes_T1, batch))
        return self.norm(x_TD)

    def _embedded(self, batch: Batch, encodes_T1: Tensor) -> Tensor:
        # The authors round the factor to the weights' format.
        scale = torch.tensor(self.shape.width**0.5, dtype=self.embedding.weight.dtype).item()
        x_TD = self.embedding(batch.ids) * scale
        conditioned_TD = x_TD
        if any(feed.conditioning is not None for feed in batch.feeds):
            soft_TD = torch.zeros_like(x_TD)
            for sequence in batch.sequences:
                if sequence.feed.conditioning is not None:
                    soft_TD[sequence.read_rows] = sequence.feed.conditioning
            conditioned_TD = x_TD + self.self_conditioning(soft_TD * scale)
        return torch.where(encodes_T1, x_TD, _rms(conditioned_TD, self.shape.norm_eps))


def _turns(kind: AttentionShape, positions_T: Tensor) -> tuple[Tensor, Tensor]:
    periods_F = plain_periods(kind.rope_theta, kind.head_size, positions_T.device)
    periods_F[int(kind.rotary_share * len(periods_F)) :] = torch.inf
    return turns(positions_T[:, None, None] / periods_F)

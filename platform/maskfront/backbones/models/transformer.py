"""The Llama-like network that most families share. Each feed says who attends to whom.

Shape suffixes are in `batch`.
"""

import torch
from torch import Tensor, nn

from maskfront.backbones.architectures.shape import Shape
from maskfront.backbones.batch import Batch
from maskfront.backbones.models.mlp import MixtureOfExperts, Mlp
from maskfront.backbones.models.rotary import amplitude, periods, query_scales, rotated, turns


class Block(nn.Module):
    def __init__(self, shape: Shape, layer: int) -> None:
        super().__init__()
        self.shape, self.layer, size = shape, layer, shape.head_size
        self.kv_shape = (shape.kv_heads, size)
        self.attention_norm = nn.RMSNorm(shape.width, shape.norm_eps)
        self.qkv = nn.Linear(shape.width, (shape.heads + 2 * shape.kv_heads) * size, shape.qkv_bias)
        if shape.qk_norm:
            self.q_norm, self.k_norm = nn.RMSNorm(size, shape.norm_eps), nn.RMSNorm(size, shape.norm_eps)
        self.out = nn.Linear(shape.heads * size, shape.width, bias=False)
        self.mlp_norm = nn.RMSNorm(shape.width, shape.norm_eps)
        experts = shape.experts if shape.experts and layer >= shape.experts.dense_layers else None
        self.mlp = MixtureOfExperts(shape.width, experts) if experts else Mlp(shape.width, shape.mlp_width)

    def forward(
        self, x_TD: Tensor, cos: Tensor, sin: Tensor, scales_T: Tensor | None, batch: Batch
    ) -> Tensor:
        heads, kv_heads = self.shape.heads, self.shape.kv_heads
        qkv_THE = self.qkv(self.attention_norm(x_TD)).view(-1, heads + 2 * kv_heads, self.shape.head_size)
        if self.shape.qk_norm:
            q, k, v = qkv_THE.split([heads, kv_heads, kv_heads], 1)
            qkv_THE = torch.cat((self.q_norm(q), self.k_norm(k), v), 1)
        q_THE, kv_T2HE = rotated(qkv_THE, heads, cos, sin)
        if scales_T is not None:
            q_THE.mul_(scales_T[:, None, None])
        x_TD = x_TD + self.out(batch.attend(self.layer, q_THE, kv_T2HE).flatten(1))
        return x_TD + self.mlp(self.mlp_norm(x_TD))


class Transformer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.embedding = nn.Embedding(shape.vocab_size, shape.width)
        self.blocks = nn.ModuleList(Block(shape, layer) for layer in range(shape.depth))
        self.norm = nn.RMSNorm(shape.width, shape.norm_eps)
        self.head = nn.Linear(shape.width, shape.vocab_size, bias=False)
        if shape.tied_head:
            self.head.weight = self.embedding.weight

    def forward(self, batch: Batch) -> Tensor:
        """The head's input for every token of the batch."""
        scaling = self.shape.rope_scaling
        cos, sin = turns(self.angles(batch.positions)[:, None], amplitude(scaling))
        scales_T = query_scales(scaling, batch.positions)
        x_TD = batch.tap(0, batch.edit_embeddings(self.embedding(batch.ids)))
        for layers_done, block in enumerate(self.blocks, 1):
            x_TD = batch.tap(layers_done, block(x_TD, cos, sin, scales_T, batch))
        return self.norm(x_TD)

    def angles(self, positions_T: Tensor) -> Tensor:
        """By how much each pair of channels turns at each position."""
        return positions_T[:, None] / periods(self.shape, positions_T.device)

"""The network of LLaDA and Dream: a Llama block without the causal mask. Shape suffixes are in `batch`."""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from maskfront.backbones.batch import Batch
from maskfront.backbones.families import Shape
from maskfront.backbones.rotary import rotated, turns


class Block(nn.Module):
    def __init__(self, shape: Shape, layer: int) -> None:
        super().__init__()
        self.shape, self.layer = shape, layer
        self.attention_norm = nn.RMSNorm(shape.width, shape.norm_eps)
        self.qkv = nn.Linear(
            shape.width, (shape.heads + 2 * shape.kv_heads) * shape.head_size, shape.qkv_bias
        )
        self.out = nn.Linear(shape.width, shape.width, bias=False)
        self.mlp_norm = nn.RMSNorm(shape.width, shape.norm_eps)
        self.gate_up = nn.Linear(shape.width, 2 * shape.mlp_width, bias=False)
        self.down = nn.Linear(shape.mlp_width, shape.width, bias=False)

    def forward(self, x_TD: Tensor, cos_T1E: Tensor, sin_T1E: Tensor, batch: Batch) -> Tensor:
        heads, kv_heads, size = self.shape.heads, self.shape.kv_heads, self.shape.head_size
        qkv_THE = self.qkv(self.attention_norm(x_TD)).view(-1, heads + 2 * kv_heads, size)
        mixed_THE = batch.attend(self.layer, *rotated(qkv_THE, heads, cos_T1E, sin_T1E))
        x_TD = x_TD + self.out(mixed_THE.flatten(1))
        gate, up = self.gate_up(self.mlp_norm(x_TD)).chunk(2, -1)
        return x_TD + self.down(silu(gate).mul_(up))


class Transformer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.embedding = nn.Embedding(shape.vocab_size, shape.width)
        self.blocks = nn.ModuleList(Block(shape, layer) for layer in range(shape.depth))
        self.norm = nn.RMSNorm(shape.width, shape.norm_eps)
        self.head = nn.Linear(shape.width, shape.vocab_size, bias=False)

    def forward(self, batch: Batch) -> Tensor:
        """The head's input for every token of the batch."""
        cos_T1E, sin_T1E = turns(self.angles(batch.positions)[:, None])
        x_TD = batch.tap(0, batch.edit_embeddings(self.embedding(batch.ids)))
        for layers_done, block in enumerate(self.blocks, 1):
            x_TD = batch.tap(layers_done, block(x_TD, cos_T1E, sin_T1E, batch))
        return self.norm(x_TD)

    def angles(self, positions_T: Tensor) -> Tensor:
        """By how much each pair of channels turns at each position."""
        size = self.shape.head_size
        channels = torch.arange(0, size, 2, device=positions_T.device, dtype=torch.float32)
        return positions_T[:, None] / self.shape.rope_theta ** (channels / size)

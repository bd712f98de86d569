"""The network of MDLM and SEDD: a transformer whose norms and gates follow the noise level.

The modules bear the checkpoints' names. Shape suffixes are in `batch`; N counts distinct noise levels.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from maskfront.backbones.architectures.dit import DitShape
from maskfront.backbones.batch import Batch
from maskfront.backbones.models.rotary import rotated, turns
from maskfront.backbones.noise import implied_time, noise

_TIME_FEATURES = 256


class Modulation(nn.Linear):
    def vectors(self, condition_NC: Tensor, level_T: Tensor, width: int) -> tuple[Tensor, ...]:
        """Each is [T, D], or [1, D] if the whole batch has one noise level."""
        table = self(condition_NC)
        return (table if len(table) == 1 else table[level_T]).split(width, -1)


class DitBlock(nn.Module):
    def __init__(self, shape: DitShape, layer: int) -> None:
        super().__init__()
        self.shape, self.layer, width = shape, layer, shape.width
        self.adaLN_modulation = Modulation(shape.condition_width, 6 * width)
        self.norm1 = nn.LayerNorm(width, bias=False)
        self.attn_qkv = nn.Linear(width, 3 * width, bias=False)
        self.attn_out = nn.Linear(width, width, bias=False)
        self.norm2 = nn.LayerNorm(width, bias=False)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width))

    def forward(
        self, x_TD: Tensor, condition_NC: Tensor, level_T: Tensor, cos: Tensor, sin: Tensor, batch: Batch
    ) -> Tensor:
        heads = self.shape.heads
        shift, scale, gate, mlp_shift, mlp_scale, mlp_gate = self.adaLN_modulation.vectors(
            condition_NC, level_T, self.shape.width
        )
        qkv_THE = self.attn_qkv(shift.addcmul(self.norm1(x_TD), 1 + scale)).unflatten(1, (3 * heads, -1))
        mixed_THE = batch.attend(self.layer, *rotated(qkv_THE, heads, cos, sin))
        x_TD = x_TD.addcmul(gate, self.attn_out(mixed_THE.flatten(1)))
        return x_TD.addcmul(mlp_gate, self.mlp(mlp_shift.addcmul(self.norm2(x_TD), 1 + mlp_scale)))


class Dit(nn.Module):
    frequencies: Tensor

    def __init__(self, shape: DitShape) -> None:
        super().__init__()
        self.shape, width, condition = shape, shape.width, shape.condition_width
        self.embedding = nn.Embedding(shape.vocab_size, width)
        self.sigma_map = nn.Sequential(
            nn.Linear(_TIME_FEATURES, condition), nn.SiLU(), nn.Linear(condition, condition)
        )
        self.register_buffer("frequencies", torch.empty(width // shape.heads // 2))
        self.blocks = nn.ModuleList(DitBlock(shape, layer) for layer in range(shape.depth))
        self.modulation = Modulation(condition, 2 * width)
        self.norm = nn.LayerNorm(width, bias=False)
        self.head = nn.Linear(width, shape.vocab_size)

    def forward(self, batch: Batch) -> Tensor:
        """The head's input for every token of the batch."""
        condition_NC, level_T = self._condition(batch)
        cos, sin = turns(batch.positions[:, None, None] * self.frequencies)
        x_TD = batch.tap(0, batch.edit_embeddings(self.embedding(batch.ids)))
        for layers_done, block in enumerate(self.blocks, 1):
            x_TD = batch.tap(layers_done, block(x_TD, condition_NC, level_T, cos, sin, batch))
        shift, scale = self.modulation.vectors(condition_NC, level_T, self.shape.width)
        return shift.addcmul(self.norm(x_TD), 1 + scale)

    def _condition(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """A vector for each noise level of the batch, and which of them each token has."""
        mask_id = self.shape.vocab_size - 1
        times = [implied_time(feed.ids, mask_id) if feed.time is None else feed.time for feed in batch.feeds]
        # A model that was trained without the time is told a noise of 0, which still modulates it.
        levels, which = np.unique([noise(time) * self.shape.timed for time in times], return_inverse=True)
        half = _TIME_FEATURES // 2
        angles = levels[:, None] * np.exp(-math.log(10000) * np.arange(half) / half)
        features = batch.tensor(np.hstack([np.cos(angles), np.sin(angles)]).astype(np.float32))
        level_T = batch.tensor(np.repeat(which, [len(feed.ids) for feed in batch.feeds]))
        return silu(self.sigma_map(features.to(self.embedding.weight.dtype))), level_T

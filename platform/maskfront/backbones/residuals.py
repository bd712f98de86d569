"""Reads the residual stream part of the way through a pass, without running the layers after it."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from maskfront.backbones.backbone import Backbone
from maskfront.backbones.batch import Batch
from maskfront.backbones.feed import Feed, block_horizons
from maskfront.errors import UserError


class _Reached(Exception):
    """Ends a pass from inside a network, whose loop over its layers may not be ours."""


class _PartialBatch(Batch):
    def __init__(self, feeds: Sequence[Feed], depth: int, device: torch.device, layer: int) -> None:
        super().__init__(feeds, depth, device)
        self._layer = layer

    def tap(self, layers_done: int, x_TD: torch.Tensor, first_row: int = 0) -> torch.Tensor:
        if layers_done == self._layer:
            super().tap(layers_done, x_TD, first_row)
            raise _Reached
        return x_TD


@torch.inference_mode()
def residuals(
    backbone: Backbone, sequences: Sequence[Sequence[int]], layer: int
) -> list[NDArray[np.float32]]:
    """For each sequence of ids, [positions, width] after `layer` layers.

    On a block model, a position sees its own block and the earlier ones, at the size it was trained for.
    """
    depth = backbone.info.depth
    if not 0 <= layer <= depth:
        raise UserError(f"'{backbone.info.name}' has no layer {layer}. Choose `layer` from 0 to {depth}.")
    if not sequences:
        return []
    block = backbone.info.block_size
    feeds = [
        Feed(
            np.array(ids, np.int64),
            np.arange(len(ids)),
            hidden_layers=depth + 1,
            horizons=block_horizons(len(ids), block) if block else None,
        )
        for ids in sequences
    ]
    outputs = []
    # A network that we cannot see into runs one shape at a time, and would stop at the first.
    for together in [feeds] if backbone.info.transparent else [[feed] for feed in feeds]:
        batch = _PartialBatch(together, depth, backbone.device, layer)
        try:
            backbone.network(batch)
        except _Reached:
            outputs += batch.outputs
    return [output.hidden[0].float().cpu().numpy() for output in outputs]

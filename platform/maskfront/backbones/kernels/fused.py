"""`Transformer.forward` for one GPU: nine kernels a layer, replayed as a CUDA graph where the batch is small.

Each layer is a graph of its own, so nudges, hidden states and attention weights are served between two
replays, and no method is slower for what it asks. Shape suffixes are in `batch`; F is half a head.
"""

import gc
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from maskfront.backbones.batch import Batch
from maskfront.backbones.feed import Feed, Slab
from maskfront.backbones.kernels import triton_ops
from maskfront.backbones.kernels.tiles import (
    BUCKETS,
    TILE,
    Tile,
    bucket_of,
    can_tile,
    mask_words,
    row_horizons,
    tile_table,
)
from maskfront.backbones.models.mlp import Mlp
from maskfront.backbones.models.rotary import amplitude, query_scales, split_heads
from maskfront.backbones.models.transformer import Block, Transformer

_Layers = Sequence[Callable[[], None]]
_MOST_SMALL_TILES = 64


class _Buffers(NamedTuple):
    """What passes between the host and the layers. Rows past the batch's are padding, and never read."""

    x_TD: Tensor
    qkv_THE: Tensor
    cos_TF: Tensor
    sin_TF: Tensor
    scales_T: Tensor
    horizons_T: Tensor
    table: Tensor

    def first(self, rows: int) -> "_Buffers":
        return _Buffers(*(buffer[:rows] for buffer in self))


class FusedTransformer:
    @torch.inference_mode(False)
    @torch.no_grad()
    def __init__(self, network: Transformer, graphs: bool, usual_rows: int = TILE) -> None:
        """Compiles and captures all that it will ever run, so that neither can fall into a timed pass.

        `usual_rows` is how many rows a sequence brings to most passes.
        """
        graphs, self._usual_rows = graphs and _can_capture(network), usual_rows
        self._network, self._like = network, network.embedding.weight
        self._graphs: dict[int, _Layers] = {}
        self._shared, self._turn = self._allocate(BUCKETS[-1] if graphs else 1), threading.Lock()
        with torch.cuda.device_of(self._like):
            self._warm_up(self._launchers(self._shared, 1))
            if graphs:
                self._capture()

    def serves(self, feeds: Sequence[Feed]) -> bool:
        return all(map(can_tile, feeds))

    def __call__(self, batch: Batch) -> Tensor:
        """The head's input for every token of the batch."""
        shape, rows = self._network.shape, len(batch.ids)
        for sequence in batch.sequences:
            if sequence.feed.keep_kv:
                sizes = shape.depth, len(sequence.feed.ids), 2, shape.kv_heads, shape.head_size
                sequence.out.kv = Slab(self._like.new_empty(sizes))
        # The table has only their addresses, so the masks are held here until the last layer is launched.
        masks = [None if words is None else batch.tensor(words) for words in map(mask_words, batch.feeds)]
        table = tile_table(batch.sequences, [0 if mask is None else mask.data_ptr() for mask in masks])
        turn: AbstractContextManager[object] = self._turn
        if layers := self._graphs.get(bucket_of(rows) or 0):
            buffers = self._shared.first(rows)
        else:
            buffers, turn = self._allocate(rows), nullcontext()
            layers = self._launchers(buffers, len(table))
        with turn, torch.cuda.device_of(self._like):
            buffers.table[: len(table)].copy_(torch.from_numpy(table), non_blocking=True)
            buffers.horizons_T.copy_(torch.from_numpy(row_horizons(batch.feeds)), non_blocking=True)
            return self._forward(batch, buffers, layers)

    def _forward(self, batch: Batch, buffers: _Buffers, layers: _Layers) -> Tensor:
        network, x_TD = self._network, buffers.x_TD
        angles_TF = network.angles(batch.positions)
        torch.cos(angles_TF, out=buffers.cos_TF)
        torch.sin(angles_TF, out=buffers.sin_TF)
        if (factor := amplitude(network.shape.rope_scaling)) != 1:
            buffers.cos_TF.mul_(factor)
            buffers.sin_TF.mul_(factor)
        if (scales_T := query_scales(network.shape.rope_scaling, batch.positions)) is not None:
            buffers.scales_T.copy_(scales_T)
        torch.index_select(network.embedding.weight, 0, batch.ids, out=x_TD)
        batch.tap(0, batch.edit_embeddings(x_TD))
        q_THE, kv_T2HE = split_heads(buffers.qkv_THE, network.shape.heads)
        for layer, run in enumerate(layers):
            run()
            batch.attention.watch(layer, q_THE, kv_T2HE)
            batch.tap(layer + 1, x_TD)
        return network.norm(x_TD)

    def _allocate(self, rows: int) -> _Buffers:
        shape, zeros = self._network.shape, self._like.new_zeros
        return _Buffers(
            zeros(rows, shape.width),
            zeros(rows, shape.heads + 2 * shape.kv_heads, shape.head_size),
            zeros(rows, shape.rotary_size // 2, dtype=torch.float32),
            zeros(rows, shape.rotary_size // 2, dtype=torch.float32),
            self._like.new_ones(rows, dtype=torch.float32),
            zeros(rows, dtype=torch.int32),
            zeros(rows, len(Tile._fields), dtype=torch.int64),
        )

    def _warm_up(self, layers: _Layers) -> None:
        """Triton compiles and cuBLAS loads its kernels. The last layer may differ, by its experts."""
        layers[0]()
        layers[-1]()

    def _launchers(self, buffers: _Buffers, programs: int) -> _Layers:
        return [partial(_layer, block, buffers, programs) for block in self._network.blocks]  # type: ignore[arg-type]

    def _padded_to(self, rows: int) -> _Layers:
        """With a program for each sequence of the usual size. Further tiles take turns."""
        programs = max(-(-2 * rows // TILE), min(-(-rows // self._usual_rows), _MOST_SMALL_TILES))
        return self._launchers(self._shared.first(rows), programs)

    def _capture(self) -> None:
        """The largest goes first, and the others fit into the memory that it leaves in the pool."""
        pool, stream, collecting = torch.cuda.graph_pool_handle(), torch.cuda.Stream(), gc.isenabled()
        gc.disable()  # Freeing some other graph would break a capture.
        try:
            for rows in reversed(BUCKETS):
                layers = self._padded_to(rows)
                self._warm_up(layers)
                with torch.cuda.stream(stream):
                    self._graphs[rows] = [_recorded(layer, pool) for layer in layers]
        finally:
            if collecting:
                gc.enable()


def _can_capture(network: Transformer) -> bool:
    """Torch's grouped product reads its groups on the host, except in bfloat16 on Hopper and Blackwell."""
    weight = network.embedding.weight
    if network.shape.experts is None or not weight.is_cuda:
        return True
    return weight.dtype == torch.bfloat16 and torch.cuda.get_device_capability(weight.device)[0] in (9, 10)


def _layer(block: Block, buffers: _Buffers, programs: int) -> None:
    """`Block.forward`, in place. The residuals are added by the matrix products themselves."""
    shape, (x_TD, qkv_THE, cos_TF, sin_TF, scales_T, horizons_T, table) = block.shape, buffers
    normed_TD, weight, out = block.attention_norm(x_TD), block.qkv.weight.T, qkv_THE.flatten(1)
    if block.qkv.bias is None:
        torch.mm(normed_TD, weight, out=out)
    else:
        torch.addmm(block.qkv.bias, normed_TD, weight, out=out)
    triton_ops.rotate(qkv_THE, block, cos_TF, sin_TF, scales_T)
    mixed_TD = triton_ops.attend(qkv_THE, shape.heads, table, horizons_T, block.layer, programs)
    x_TD.addmm_(mixed_TD, block.out.weight.T)
    if isinstance(block.mlp, Mlp):
        x_TD.addmm_(triton_ops.gated(block.mlp.gate_up(block.mlp_norm(x_TD))), block.mlp.down.weight.T)
    else:
        x_TD += block.mlp(block.mlp_norm(x_TD), triton_ops.gated)


def _recorded(launch: Callable[[], None], pool: "torch.cuda._POOL_HANDLE") -> Callable[[], None]:
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(pool, capture_error_mode="thread_local")  # Other threads may go on using the device.
    try:
        launch()
    finally:
        graph.capture_end()
    return graph.replay

"""Triton kernels for what lies between a block's matrix products. Shape suffixes are in `batch`.

Nothing about a batch is compiled in, so a model's kernels compile once. Triton comes with torch for CUDA.
"""

# Triton is absent on a CPU, and a kernel's arguments have no Python types.
# mypy: ignore-errors

import triton
import triton.language as tl
from torch import Tensor

from maskfront.backbones.kernels.tiles import TILE, Tile

_COLUMNS = tl.constexpr(len(Tile._fields))
_LOG2_E = 1.4426950408889634
_GATED_AT_ONCE = 1024
_HEADS_AT_ONCE = 16
_KEYS_AT_ONCE = 64
_LAUNCH = {"num_warps": 4, "num_stages": 2}


def rotate(qkv_THE: Tensor, block, cos_TF: Tensor, sin_TF: Tensor, scales_T: Tensor) -> None:
    """What a `Block` does to its queries and keys before attention, in place."""
    shape, (tokens, all_heads, size), half = block.shape, qkv_THE.shape, cos_TF.shape[1]
    gains = (block.q_norm.weight, block.k_norm.weight) if shape.qk_norm else (None, None)
    heads = all_heads, shape.heads, shape.heads + shape.kv_heads
    sizes = size, half, _padded(half), _padded(size - 2 * half)
    _rotate[tokens, triton.cdiv(heads[-1], _HEADS_AT_ONCE)](
        qkv_THE, cos_TF, sin_TF, scales_T, *gains, shape.norm_eps, *heads, *sizes, _HEADS_AT_ONCE
    )


def attend(
    qkv_THE: Tensor, heads: int, table: Tensor, horizons_T: Tensor, layer: int, programs: int
) -> Tensor:
    """Attention within each sequence of a table of tiles, which `programs` share. It also fills the slabs."""
    tokens, all_heads, size = qkv_THE.shape
    mixed_TD = qkv_THE.new_empty(tokens, heads * size)
    sizes = heads, (all_heads - heads) // 2, size, _padded(size), TILE
    keys_at_once = _KEYS_AT_ONCE if qkv_THE.element_size() == 2 else 16
    _attend[heads, programs](
        qkv_THE, mixed_TD, table, horizons_T, layer, _LOG2_E * size**-0.5, *sizes, keys_at_once, **_LAUNCH
    )
    return mixed_TD


def gated(gate_up: Tensor) -> Tensor:
    """silu(gate) * up, of the two halves of each row."""
    tokens, width = len(gate_up), gate_up.shape[1] // 2
    out = gate_up.new_empty(tokens, width)
    _gated[tokens, triton.cdiv(width, _GATED_AT_ONCE)](gate_up, out, width, _GATED_AT_ONCE)
    return out


def _padded(size: int) -> int:
    return max(16, triton.next_power_of_2(size))


@triton.jit
def _rotate(
    qkv,
    cos,
    sin,
    scales,
    q_gains,
    k_gains,
    eps,
    ALL_HEADS: tl.constexpr,
    QUERY_HEADS: tl.constexpr,
    TURNED_HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    HALF: tl.constexpr,
    PADDED_HALF: tl.constexpr,
    PADDED_REST: tl.constexpr,
    AT_ONCE: tl.constexpr,
):
    """A head is read in three parts: the two halves that turn with each other, and the rest."""
    row = tl.program_id(0).to(tl.int64)
    head = tl.program_id(1) * AT_ONCE + tl.arange(0, AT_ONCE)[:, None]
    pair, other = tl.arange(0, PADDED_HALF)[None, :], 2 * HALF + tl.arange(0, PADDED_REST)[None, :]
    at, is_query = qkv + (row * ALL_HEADS + head) * SIZE, head < QUERY_HEADS
    turns, stays = (head < TURNED_HEADS) & (pair < HALF), (head < TURNED_HEADS) & (other < SIZE)
    low, high = (
        tl.load(at + pair, turns, 0.0).to(tl.float32),
        tl.load(at + HALF + pair, turns, 0.0).to(tl.float32),
    )
    rest = tl.load(at + other, stays, 0.0).to(tl.float32)
    factor = tl.where(is_query, tl.load(scales + row), 1.0)
    if q_gains is not None:
        squares = tl.sum(low * low + high * high, 1) + tl.sum(rest * rest, 1)
        factor *= tl.rsqrt(squares / SIZE + eps)[:, None]
        low *= _gains(q_gains, k_gains, is_query, pair, pair < HALF)
        high *= _gains(q_gains, k_gains, is_query, HALF + pair, pair < HALF)
        rest *= _gains(q_gains, k_gains, is_query, other, other < SIZE)
    c, s = tl.load(cos + row * HALF + pair, pair < HALF), tl.load(sin + row * HALF + pair, pair < HALF)
    tl.store(at + pair, (low * c - high * s) * factor, turns)
    tl.store(at + HALF + pair, (high * c + low * s) * factor, turns)
    tl.store(at + other, rest * factor, stays)


@triton.jit
def _gains(q_gains, k_gains, is_query, channel, real):
    return tl.where(is_query, tl.load(q_gains + channel, real), tl.load(k_gains + channel, real)).to(
        tl.float32
    )


@triton.jit
def _gated(gate_up, out, WIDTH: tl.constexpr, AT_ONCE: tl.constexpr):
    row, channel = tl.program_id(0).to(tl.int64), tl.program_id(1) * AT_ONCE + tl.arange(0, AT_ONCE)
    at, real = gate_up + row * (2 * WIDTH) + channel, channel < WIDTH
    gate, up = tl.load(at, real).to(tl.float32), tl.load(at + WIDTH, real).to(tl.float32)
    tl.store(out + row * WIDTH + channel, gate * tl.sigmoid(gate) * up, real)


@triton.jit(do_not_specialize=["layer"])
def _attend(
    qkv,
    mixed,
    table,
    horizons,
    layer,
    scale,
    HEADS: tl.constexpr,
    KV_HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    PADDED: tl.constexpr,
    QUERIES: tl.constexpr,
    KEYS: tl.constexpr,
):
    """FlashAttention's running softmax (Dao et al., arXiv:2205.14135), over the past and the own rows."""
    TO_VALUE: tl.constexpr = KV_HEADS * SIZE
    SLAB_ROW: tl.constexpr = 2 * TO_VALUE
    ROW: tl.constexpr = HEADS * SIZE + SLAB_ROW
    head, channel = tl.program_id(0), tl.arange(0, PADDED)[None, :]
    to_key = head // (HEADS // KV_HEADS) * SIZE
    for index in range(tl.program_id(1), tl.load(table).to(tl.int32), tl.num_programs(1)):
        tile = table + index * _COLUMNS  # In the order of `Tile`.
        query = tl.load(tile + 1).to(tl.int32) + tl.arange(0, QUERIES)[:, None]
        first_row, rows = tl.load(tile + 2), tl.load(tile + 3).to(tl.int32)
        visible_rows, mask = tl.load(tile + 4).to(tl.int32), tl.load(tile + 5)
        past = tl.load(tile + 10).to(qkv.dtype) + layer * tl.load(tile + 11) * SLAB_ROW + to_key
        past_keys, head_start = tl.load(tile + 12).to(tl.int32), tl.load(tile + 13).to(tl.int32)
        head_keys, tail_start = tl.load(tile + 14).to(tl.int32), tl.load(tile + 15).to(tl.int32)

        own, real = qkv + first_row * ROW + HEADS * SIZE + to_key, (query < rows) & (channel < SIZE)
        keep, kept = tl.load(tile + 6), real & (query < tl.load(tile + 9))
        if (keep != 0) & (head % (HEADS // KV_HEADS) == 0):
            slab = keep.to(qkv.dtype) + (layer * tl.load(tile + 7) + tl.load(tile + 8) + query) * SLAB_ROW
            source, target = own + query * ROW + channel, tl.multiple_of(slab + to_key + channel, (16, 16))
            tl.store(target, tl.load(source, kept), kept)
            tl.store(target + TO_VALUE, tl.load(source + TO_VALUE, kept), kept)

        q = tl.load(qkv + (first_row + query) * ROW + head * SIZE + channel, real, 0.0)
        horizon = tl.load(horizons + first_row + query, query < rows, 0)
        peak = tl.full((QUERIES,), -1e30, tl.float32)  # Finite, since a mask may hide all of the first keys.
        total, out = tl.zeros((QUERIES,), tl.float32), tl.zeros((QUERIES, PADDED), tl.float32)
        for first_key in range(0, past_keys + visible_rows, KEYS):
            key = first_key + tl.arange(0, KEYS)
            stored, row = key + tl.where(key < head_keys, head_start, tail_start - head_keys), key - past_keys
            start = tl.where(row < 0, past + stored * SLAB_ROW, own + row * ROW)
            at = tl.multiple_of(start[:, None] + channel, (16, 16))
            present = (row < rows)[:, None] & (channel < SIZE)
            scores = tl.dot(q, tl.trans(tl.load(at, present, 0.0)), input_precision="ieee") * scale
            scores = tl.where(row[None, :] < horizon, scores, -float("inf"))
            if mask != 0:
                words = mask.to(tl.pointer_type(tl.int64)) + query * tl.cdiv(past_keys + rows, 64)
                bits = tl.load(words + first_key // 64, query < rows, 0) >> (key % 64)[None, :]
                scores = tl.where(bits & 1 != 0, scores, -float("inf"))
            higher = tl.maximum(peak, tl.max(scores, 1))
            weights, fading = tl.exp2(scores - higher[:, None]), tl.exp2(peak - higher)
            peak, total = higher, total * fading + tl.sum(weights, 1)
            v = tl.load(at + TO_VALUE, present, 0.0)
            out = tl.dot(weights.to(v.dtype), v, out * fading[:, None], input_precision="ieee")
        out /= tl.where(total == 0, 1.0, total)[:, None]
        tl.store(mixed + ((first_row + query) * HEADS + head) * SIZE + channel, out, real)

"""Triton kernels for what lies between a block's matrix products. Shape suffixes are in `batch`.

Nothing about a batch is compiled in, so a model's kernels compile once. Triton comes with torch for CUDA.
"""

# Triton is absent on a CPU, and a kernel's arguments have no Python types.
# mypy: ignore-errors

import triton
import triton.language as tl
from torch import Tensor

from maskfront.backbones.tiles import TILE, Tile

_COLUMNS = tl.constexpr(len(Tile._fields))
_LOG2_E = 1.4426950408889634
_GATED_AT_ONCE = 1024
_HEADS_AT_ONCE = 16
_KEYS_AT_ONCE = 64
_LAUNCH = {"num_warps": 4, "num_stages": 2}


def rotate(qkv_THE: Tensor, turned_heads: int, cos_TF: Tensor, sin_TF: Tensor) -> None:
    """`rotary.rotated` for the first heads, in place."""
    tokens, all_heads, size = qkv_THE.shape
    _rotate[tokens, triton.cdiv(turned_heads, _HEADS_AT_ONCE)](
        qkv_THE, cos_TF, sin_TF, all_heads, turned_heads, size // 2, _padded(size // 2), _HEADS_AT_ONCE
    )


def attend(qkv_THE: Tensor, heads: int, table: Tensor, layer: int, programs: int) -> Tensor:
    """Attention within each sequence of a table of tiles, which `programs` share. It also fills the slabs."""
    tokens, all_heads, size = qkv_THE.shape
    mixed_TD = qkv_THE.new_empty(tokens, heads * size)
    sizes = heads, (all_heads - heads) // 2, size, _padded(size)
    keys_at_once = _KEYS_AT_ONCE if qkv_THE.element_size() == 2 else 16
    _attend[heads, programs](
        qkv_THE, mixed_TD, table, layer, _LOG2_E * size**-0.5, *sizes, TILE, keys_at_once, **_LAUNCH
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
    ALL_HEADS: tl.constexpr,
    TURNED: tl.constexpr,
    HALF: tl.constexpr,
    PADDED: tl.constexpr,
    AT_ONCE: tl.constexpr,
):
    row, pair = tl.program_id(0).to(tl.int64), tl.arange(0, PADDED)[None, :]
    head = tl.program_id(1) * AT_ONCE + tl.arange(0, AT_ONCE)[:, None]
    c, s = tl.load(cos + row * HALF + pair, pair < HALF), tl.load(sin + row * HALF + pair, pair < HALF)
    at, real = qkv + (row * ALL_HEADS + head) * (2 * HALF) + pair, (head < TURNED) & (pair < HALF)
    low, high = tl.load(at, real).to(tl.float32), tl.load(at + HALF, real).to(tl.float32)
    tl.store(at, low * c - high * s, real)
    tl.store(at + HALF, high * c + low * s, real)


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
        mask, keep = tl.load(tile + 4), tl.load(tile + 5)
        past = tl.load(tile + 6).to(qkv.dtype) + layer * tl.load(tile + 7) * SLAB_ROW + to_key
        past_keys, head_start = tl.load(tile + 8).to(tl.int32), tl.load(tile + 9).to(tl.int32)
        head_keys, tail_start = tl.load(tile + 10).to(tl.int32), tl.load(tile + 11).to(tl.int32)

        own, real = qkv + first_row * ROW + HEADS * SIZE + to_key, (query < rows) & (channel < SIZE)
        if (keep != 0) & (head % (HEADS // KV_HEADS) == 0):
            slab = keep.to(qkv.dtype) + (layer * rows + query).to(tl.int64) * SLAB_ROW + to_key
            source, target = own + query * ROW + channel, tl.multiple_of(slab + channel, (16, 16))
            tl.store(target, tl.load(source, real), real)
            tl.store(target + TO_VALUE, tl.load(source + TO_VALUE, real), real)

        q = tl.load(qkv + (first_row + query) * ROW + head * SIZE + channel, real, 0.0)
        peak = tl.full((QUERIES,), -1e30, tl.float32)  # Finite, since a mask may hide all of the first keys.
        total, out = tl.zeros((QUERIES,), tl.float32), tl.zeros((QUERIES, PADDED), tl.float32)
        for first_key in range(0, past_keys + rows, KEYS):
            key = first_key + tl.arange(0, KEYS)
            stored, row = key + tl.where(key < head_keys, head_start, tail_start - head_keys), key - past_keys
            start = tl.where(row < 0, past + stored * SLAB_ROW, own + row * ROW)
            at = tl.multiple_of(start[:, None] + channel, (16, 16))
            present = (row < rows)[:, None] & (channel < SIZE)
            scores = tl.dot(q, tl.trans(tl.load(at, present, 0.0)), input_precision="ieee") * scale
            scores = tl.where((row < rows)[None, :], scores, -float("inf"))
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

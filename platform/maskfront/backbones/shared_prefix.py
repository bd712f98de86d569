"""Attention to a prefix that several decodes share, in one call for all of them (Hydragen, arXiv:2402.05099).

On a CPU, a few queries spend most of their time reading the keys and values. So the prefix is read once for
the queries of all its decodes, each attends to the rest of its own cache, and the two results are merged.
Shape suffixes are in `batch`; here H counts key heads, and Q the rows times the query heads that share one.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from maskfront.backbones.feed import Packed

FEW_ROWS = 16
"""With more rows, a sequence's attention is bound by arithmetic, and gains nothing from company."""
_LEAST_TOKENS = 256
"""A shorter prefix saves less than the second call costs."""


@dataclass(frozen=True)
class SharedPrefix:
    sequences: list[Packed]
    length: int

    def attend(
        self, q_THE: Tensor, caches: list[Tensor], masks: list[Tensor | None], scale: float | None
    ) -> tuple[Tensor, ...]:
        """Each sequence's output. Its cache includes its new rows, and its mask is over the whole cache."""
        queries = [q_THE[sequence.rows] for sequence in self.sequences]
        rows, kv_heads = [len(one) for one in queries], caches[0].shape[2]
        sharing = q_THE.shape[1] // kv_heads
        q_H1QE = torch.cat(queries).unflatten(1, (kv_heads, sharing)).transpose(0, 1).flatten(1, 2)[:, None]
        prefix_H1QE, prefix_H1Q = _attend(q_H1QE, caches[0][: self.length], None, scale)
        rests = []
        own_queries = q_H1QE.split([count * sharing for count in rows], 2)
        for q, cache, mask in zip(own_queries, caches, masks, strict=True):
            bias = None
            if mask is not None:
                bias = torch.where(mask[..., self.length :], 0.0, -torch.inf).repeat_interleave(sharing, 2)
            rests.append(_attend(q, cache[self.length :], bias, scale))
        rest_H1QE, rest_H1Q = (torch.cat(pieces, 2) for pieces in zip(*rests, strict=True))
        mixed_H1QE = rest_H1QE.lerp(prefix_H1QE, (prefix_H1Q - rest_H1Q).sigmoid()[..., None])
        return mixed_H1QE[:, 0].unflatten(1, (-1, sharing)).transpose(0, 1).flatten(1, 2).split(rows)


def find_shared_prefixes(sequences: Sequence[Packed]) -> list[SharedPrefix]:
    """Group the sequences of few rows whose caches begin with the same long run of tokens."""
    alike = defaultdict(list)
    # Their new rows are all written before any is read, so passes that share a cache must go one by one.
    for sequence in {id(one.feed.past.kv): one for one in sequences if one.feed.past}.values():
        past = sequence.feed.past
        if past and len(past.shared_ids) > _LEAST_TOKENS and len(sequence.feed.ids) <= FEW_ROWS:
            alike[past.block, past.shared_ids[:_LEAST_TOKENS].tobytes()].append((sequence, past.shared_ids))
    prefixes = []
    for (block, _), found in alike.items():
        # One token is left to the rest, so that no row's part of it is empty.
        most = min(len(ids) for _, ids in found) - 1
        ids_BK = np.stack([ids[:most] for _, ids in found])
        length = int((ids_BK == ids_BK[0]).all(0).cumprod().sum())
        if len(found) > 1 and length >= block:
            prefixes.append(SharedPrefix([sequence for sequence, _ in found], length - length % block))
    return prefixes


def _attend(
    q_H1QE: Tensor, kv_K2HE: Tensor, bias: Tensor | None, scale: float | None
) -> tuple[Tensor, Tensor]:
    """The output, and the log of each query's sum of weights, which torch's public function leaves out."""
    k_H1KE, v_H1KE = kv_K2HE.permute(1, 2, 0, 3)[:, :, None]
    return torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default(
        q_H1QE, k_H1KE, v_H1KE, attn_mask=bias, scale=scale
    )

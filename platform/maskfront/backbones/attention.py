"""Attention within each sequence of a packed batch, by torch's operations. Shape suffixes are in `batch`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import groupby

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from maskfront.backbones.device import is_emulated, to_device
from maskfront.backbones.feed import Feed, Packed
from maskfront.backbones.shared_prefix import FEW_ROWS, SharedPrefix, find_shared_prefixes


def sort_key(feed: Feed) -> tuple[int, int, int]:
    """Sequences that need nothing special sort first, and those of one shape come together."""
    is_masked = feed.allowed is not None or feed.horizons is not None
    special = 4 * feed.attention_layers + 2 * (feed.stored is not None) + is_masked
    return special, len(feed.ids), len(feed.past or ())


@dataclass
class _Group:
    """Neighbouring sequences of one shape, which share a call. One with an exact cache is alone."""

    sequences: list[Packed]
    masks: dict[tuple[int | None, torch.device], Tensor | None] = field(default_factory=dict)

    @cached_property
    def rows(self) -> slice:
        return slice(self.sequences[0].rows.start, self.sequences[-1].rows.stop)

    @property
    def feed(self) -> Feed:
        return self.sequences[0].feed

    def mask(self, window: int | None, device: torch.device) -> Tensor | None:
        """[B, 1, Q, K], or None where every row sees every key."""
        if (window, device) not in self.masks:
            allowed = [_allowed(sequence.feed, window) for sequence in self.sequences]
            unrestricted = all(mask is None for mask in allowed)
            self.masks[window, device] = None if unrestricted else to_device(self._stack(allowed), device)
        return self.masks[window, device]

    def _stack(self, allowed: list[np.ndarray | None]) -> np.ndarray:
        shape = next(mask.shape for mask in allowed if mask is not None)
        mask_BQK = np.stack([np.ones(shape, bool) if mask is None else mask for mask in allowed])
        return mask_BQK[:, None]


class PackedAttention:
    def __init__(self, sequences: Sequence[Packed], depth: int, device: torch.device) -> None:
        """`sequences` are in the order of `sort_key`."""
        self._depth, self._device = depth, device
        runs = groupby(sequences, lambda s: sort_key(s.feed) if s.feed.stored is None else s.rows.start)
        self.groups = [_Group(list(same)) for _, same in runs]
        self._plain = [s for s in sequences if not sort_key(s.feed)[0]]
        self._watched = [group for group in self.groups if group.feed.attention_layers]
        self._caching = [s for s in sequences if s.feed.keep_kv]

    def attend(
        self, layer: int, q_THE: Tensor, kv_T2HE: Tensor, window: int | None, scale: float | None
    ) -> Tensor:
        for sequence in self._caching:
            sequence.out.kv.append(kv_T2HE[sequence.rows].clone())
        self.watch(layer, q_THE, kv_T2HE, window)
        groups, mixed = self.groups, []
        if self._plain and window is None and scale is None and _has_ragged_kernel(q_THE):
            groups = [group for group in groups if group.rows.start >= self._plain[-1].rows.stop]
            mixed.append(self._attend_ragged(layer, q_THE, kv_T2HE))
        can_share = window is None and q_THE.is_cpu and q_THE.dtype == torch.float32
        done = self._attend_to_shared_prefixes(layer, q_THE, kv_T2HE, scale) if can_share else {}
        for group in groups:
            attend = _attend_group if group.feed.stored is None else _attend_to_cache
            start = group.rows.start
            mixed.append(
                done[start] if start in done else attend(group, layer, q_THE, kv_T2HE, window, scale)
            )
        return torch.cat(mixed) if len(mixed) > 1 else mixed[0]

    def watch(self, layer: int, q_THE: Tensor, kv_T2HE: Tensor, window: int | None = None) -> None:
        """Record attention weights. The output comes from a fused kernel, so watching never changes it."""
        for group in self._watched:
            pooled_layers = min(group.feed.attention_layers, self._depth)
            if layer >= self._depth - pooled_layers:
                q_BHQE, k_BHKE, _ = _by_head(group, layer, q_THE, kv_T2HE)
                read, mask = slice(group.feed.context_rows, None), group.mask(window, q_THE.device)
                weights_BQK = _mean_weights(
                    q_BHQE[:, :, read], k_BHKE, None if mask is None else mask[:, :, read]
                )
                shares_BQK = weights_BQK.to(self._device) / pooled_layers
                for sequence, share in zip(group.sequences, shares_BQK, strict=True):
                    out = sequence.out
                    out.attention = share if out.attention is None else out.attention + share

    def _attend_to_shared_prefixes(
        self, layer: int, q_THE: Tensor, kv_T2HE: Tensor, scale: float | None
    ) -> dict[int, Tensor]:
        """The outputs of the sequences that share a prefix, by their first row."""
        outputs: dict[int, Tensor] = {}
        for prefix, groups in self._shared_prefixes:
            caches = [_extend_cache(group, layer, kv_T2HE) for group in groups]
            mixed = prefix.attend(q_THE, caches, [group.mask(None, q_THE.device) for group in groups], scale)
            outputs.update(zip((group.rows.start for group in groups), mixed, strict=True))
        return outputs

    @cached_property
    def _shared_prefixes(self) -> list[tuple[SharedPrefix, list[_Group]]]:
        cached = {group.rows.start: group for group in self.groups if group.feed.stored is not None}
        prefixes = find_shared_prefixes([group.sequences[0] for group in cached.values()])
        return [(prefix, [cached[one.rows.start] for one in prefix.sequences]) for prefix in prefixes]

    def _attend_ragged(self, layer: int, q_THE: Tensor, kv_T2HE: Tensor) -> Tensor:
        """One FlashAttention call for all the sequences that need nothing special, whatever their lengths."""
        from torch.nn.attention.varlen import varlen_attn

        stop = self._plain[-1].rows.stop
        if any(sequence.feed.past for sequence in self._plain):
            kv = torch.cat([piece for s in self._plain for piece in _past_and_own(s, layer, kv_T2HE)])
        else:
            kv = kv_T2HE[:stop]
        if (sharing := q_THE.shape[1] // kv.shape[2]) > 1:
            kv = kv.repeat_interleave(sharing, dim=2)
        query_starts, key_starts, most_queries, most_keys = self._ragged_layout
        starts = query_starts.to(kv.device), key_starts.to(kv.device)
        return varlen_attn(q_THE[:stop], kv[:, 0], kv[:, 1], *starts, most_queries, most_keys)  # type: ignore[return-value]

    @cached_property
    def _ragged_layout(self) -> tuple[Tensor, Tensor, int, int]:
        queries = np.array([0, *(len(s.feed.ids) for s in self._plain)])
        keys = np.add(queries, [0, *(len(s.feed.past or ()) for s in self._plain)])
        query_starts, key_starts = to_device(np.cumsum([queries, keys], 1, np.int32), self._device)
        return query_starts, key_starts, int(queries.max()), int(keys.max())


def _attend_group(
    group: _Group, layer: int, q_THE: Tensor, kv_T2HE: Tensor, window: int | None, scale: float | None
) -> Tensor:
    q_BHQE, k_BHKE, v_BHKE = _by_head(group, layer, q_THE, kv_T2HE)
    mask, grouped = group.mask(window, q_THE.device), q_BHQE.shape[1] != k_BHKE.shape[1]
    mixed_BHQE = scaled_dot_product_attention(q_BHQE, k_BHKE, v_BHKE, mask, scale=scale, enable_gqa=grouped)
    return mixed_BHQE.transpose(1, 2).flatten(0, 1).to(q_THE.dtype)


def _extend_cache(group: _Group, layer: int, kv_T2HE: Tensor) -> Tensor:
    """Writes the rows behind the past and returns both, so that the cache is never copied.

    The rows that the feed does not store are scratch, which the next pass overwrites.
    """
    feed, own = group.feed, kv_T2HE[group.rows]
    assert feed.past is not None
    cache, start, stop = feed.past.kv[layer], len(feed.past), len(feed.past) + len(own)
    if stop <= len(cache):
        cache[start:stop] = own
    else:  # A look may add any number of rows.
        cache[start : start + (feed.stored or 0)] = own[: feed.stored]
        cache = torch.cat((cache[:start], own))
    return cache[:stop]


def _attend_to_cache(
    group: _Group, layer: int, q_THE: Tensor, kv_T2HE: Tensor, window: int | None, scale: float | None
) -> Tensor:
    """Attention of one sequence to its exact cache. G is the number of query heads that share a key head."""
    q, kv = q_THE[group.rows], _extend_cache(group, layer, kv_T2HE)[_first_key(group.feed, window) :]
    if is_emulated(q.device, q.dtype):
        q, kv = q.float(), kv.float()
    k_H1KE, v_H1KE = kv.permute(1, 2, 0, 3)[:, :, None]
    q_HGQE = q.unflatten(1, (len(k_H1KE), -1)).permute(1, 2, 0, 3)
    mask = group.mask(window, q.device)
    if mask is None or (q.is_cpu and len(q) <= FEW_ROWS):
        # The heads of a group become one run of queries, which reads their keys once.
        mask = None if mask is None else mask.repeat(1, 1, q_HGQE.shape[1], 1)
        mixed = scaled_dot_product_attention(q_HGQE.flatten(1, 2)[:, None], k_H1KE, v_H1KE, mask, scale=scale)
    else:
        k_HGKE, v_HGKE = (one.expand(-1, q_HGQE.shape[1], -1, -1) for one in (k_H1KE, v_H1KE))
        mixed = scaled_dot_product_attention(q_HGQE, k_HGKE, v_HGKE, mask, scale=scale)
    return mixed.reshape(q.shape[1], len(q), -1).transpose(0, 1).to(q_THE.dtype)


def _by_head(group: _Group, layer: int, q_THE: Tensor, kv_T2HE: Tensor) -> tuple[Tensor, ...]:
    """A group's queries, keys and values, each [B, H, Q or K, E]."""
    count, rows = len(group.sequences), group.rows
    if group.feed.past:
        kv = torch.cat([piece for s in group.sequences for piece in _past_and_own(s, layer, kv_T2HE)])
    else:
        kv = kv_T2HE[rows]
    q = q_THE[rows]
    if is_emulated(q.device, q.dtype):
        q, kv = q.float(), kv.float()
    q_BHQE = q.view(count, -1, *q.shape[1:]).transpose(1, 2)
    return q_BHQE, *kv.view(count, -1, *kv.shape[1:]).permute(2, 0, 3, 1, 4).unbind()


def _has_ragged_kernel(q_THE: Tensor) -> bool:
    fits = q_THE.is_cuda and q_THE.element_size() == 2 and q_THE.shape[-1] % 8 == 0 and q_THE.shape[-1] <= 256
    return fits and _has_flash_attention(q_THE.device)


@cache
def _has_flash_attention(device: torch.device) -> bool:
    return torch.backends.cuda.is_flash_attention_available() and torch.cuda.get_device_capability(
        device
    ) >= (8, 0)


def _past_and_own(sequence: Packed, layer: int, kv_T2HE: Tensor) -> list[Tensor]:
    past = sequence.feed.past
    stored = [past.kv[layer][span] for span in past.spans] if past else []
    return [*stored, kv_T2HE[sequence.rows]]


def _first_key(feed: Feed, window: int | None) -> int:
    """The first position of an exact cache that any row sees."""
    return 0 if window is None else max(0, len(feed.past or ()) - window)


def _allowed(feed: Feed, window: int | None) -> np.ndarray | None:
    """[rows, keys], or None where every row sees every key. The keys are the past's, then the rows'."""
    allowed, past = feed.allowed, len(feed.past or ())
    if feed.horizons is not None:
        within = np.arange(len(feed.ids)) < feed.horizons[:, None]
        allowed = within if allowed is None else allowed & within
    if allowed is not None and past:
        allowed = np.pad(allowed, ((0, 0), (past, 0)), constant_values=True)
    if window is None:
        return allowed
    stored = [np.arange(span.start, span.stop) for span in feed.past.spans] if feed.past else []
    if feed.past and feed.past.positions is not None:
        stored = [feed.past.positions[rows] for rows in stored]
    keys = np.concatenate([*stored, feed.positions])
    if feed.stored is None:
        near, first = np.abs(feed.positions[:, None] - keys) <= window, 0
    else:  # All the rows of a block look back from its first position.
        near = keys >= np.minimum(feed.positions, past + feed.stored)[:, None] - window
        first = _first_key(feed, window)
    allowed = (near if allowed is None else allowed & near)[:, first:]
    return None if allowed.all() else allowed


def _mean_weights(q_BHQE: Tensor, k_BHKE: Tensor, mask: Tensor | None) -> Tensor:
    k_BHKE = k_BHKE.repeat_interleave(q_BHQE.shape[1] // k_BHKE.shape[1], dim=1)
    scores_BHQK = (q_BHQE.float() * q_BHQE.shape[-1] ** -0.5) @ k_BHKE.float().mT
    if mask is not None:
        scores_BHQK.masked_fill_(~mask, -torch.inf)
    return scores_BHQK.softmax(-1).mean(1)

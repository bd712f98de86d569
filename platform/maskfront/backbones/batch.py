"""Many feeds packed into one row of tokens, without padding.

Everything but attention treats tokens alike, so a network sees [tokens, width] and leaves attention, edits
and recording to the batch. Shape suffixes: T tokens, B sequences, Q and K queries and keys of one sequence,
H heads, E head size, D width.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import accumulate, groupby

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from maskfront.backbones.device import is_emulated, to_device
from maskfront.backbones.feed import Activations, Feed


@dataclass
class Packed:
    """A sequence and its place in the batch."""

    feed: Feed
    rows: slice
    out: Activations


@dataclass
class _Group:
    """Neighbouring sequences of one shape, which share an attention call."""

    sequences: list[Packed]
    masks: dict[tuple[int | None, torch.device], Tensor | None] = field(default_factory=dict)

    @property
    def rows(self) -> slice:
        return slice(self.sequences[0].rows.start, self.sequences[-1].rows.stop)

    def mask(self, window: int | None, device: torch.device) -> Tensor | None:
        if (window, device) not in self.masks:
            allowed = [_allowed(sequence.feed, window) for sequence in self.sequences]
            unrestricted = all(mask is None for mask in allowed)
            self.masks[window, device] = None if unrestricted else to_device(self._stack(allowed), device)
        return self.masks[window, device]

    def _stack(self, allowed: list[np.ndarray | None]) -> np.ndarray:
        shape = next(mask.shape for mask in allowed if mask is not None)
        mask_BQK = np.stack([np.ones(shape, bool) if mask is None else mask for mask in allowed])
        return mask_BQK[:, None]


class Batch:
    def __init__(self, feeds: Sequence[Feed], depth: int, device: torch.device) -> None:
        self.device = device
        self.outputs = [Activations() for _ in feeds]
        self._depth = depth
        order = sorted(range(len(feeds)), key=lambda i: _shape(feeds[i]))
        starts = accumulate((len(feeds[i].ids) for i in order), initial=0)
        self.sequences = [
            Packed(feeds[i], slice(start, start + len(feeds[i].ids)), self.outputs[i])
            for i, start in zip(order, starts, strict=False)
        ]
        self._groups = [_Group(list(same)) for _, same in groupby(self.sequences, lambda s: _shape(s.feed))]
        self._plain = [s for s in self.sequences if not _shape(s.feed)[0]]
        self._watched = [group for group in self._groups if group.sequences[0].feed.attention_layers]
        self._caching = [s for s in self.sequences if s.feed.keep_kv]
        self._tapped = [s for s in self.sequences if s.feed.hidden_layers or s.feed.nudge]
        self.feeds = [sequence.feed for sequence in self.sequences]
        """In the packed order."""
        self.ids = self.tensor(np.concatenate([feed.ids for feed in self.feeds]))
        self.positions = self.tensor(np.concatenate([feed.positions for feed in self.feeds]))

    @property
    def is_tapped(self) -> bool:
        return bool(self._tapped)

    def rectangles(self) -> list[Tensor]:
        """The ids as [B, Q] pieces, in the packed order, for a network that cannot take a packed row."""
        return [self.ids[group.rows].view(len(group.sequences), -1) for group in self._groups]

    def edit_embeddings(self, x_TD: Tensor) -> Tensor:
        edits = [(s.rows.start, s.feed.embeddings) for s in self.sequences if s.feed.embeddings]
        if edits:
            rows = np.concatenate([start + rows for start, (rows, _) in edits])
            vectors = np.concatenate([vectors for _, (_, vectors) in edits])
            x_TD[self.tensor(rows)] = self.tensor(vectors).to(x_TD.dtype)
        return x_TD

    def tap(self, layers_done: int, x_TD: Tensor, first_row: int = 0) -> Tensor:
        """Edit and record the residual stream for the sequences that ask. It may be one of `rectangles`."""
        for sequence in self._tapped:
            feed, start = sequence.feed, sequence.rows.start - first_row
            if not 0 <= start < len(x_TD):
                continue
            if feed.nudge and feed.nudge[0] == layers_done:
                _, rows, vector = feed.nudge
                where = rows if isinstance(rows, slice) else to_device(rows, x_TD.device)
                x_TD[start : start + len(feed.ids)][where] += self.tensor(vector).to(x_TD)
            if layers_done > self._depth - feed.hidden_layers:
                sequence.out.hidden.append(x_TD[start : start + len(feed.ids)].to(self.device, copy=True))
        return x_TD

    def attend(self, layer: int, q_THE: Tensor, kv_T2HE: Tensor, window: int | None = None) -> Tensor:
        """Bidirectional attention within each sequence, to keys at most `window` positions away."""
        for sequence in self._caching:
            sequence.out.kv.append(kv_T2HE[sequence.rows].clone())
        self.watch(layer, q_THE, kv_T2HE, window)
        groups, mixed = self._groups, []
        if self._plain and window is None and _has_ragged_kernel(q_THE):
            groups = [group for group in groups if group.rows.start >= self._plain[-1].rows.stop]
            mixed.append(self._attend_ragged(layer, q_THE, kv_T2HE))
        mixed += [_attend_group(group, layer, q_THE, kv_T2HE, window) for group in groups]
        return torch.cat(mixed) if len(mixed) > 1 else mixed[0]

    def watch(self, layer: int, q_THE: Tensor, kv_T2HE: Tensor, window: int | None = None) -> None:
        """Record attention weights. The output comes from a fused kernel, so watching never changes it."""
        for group in self._watched:
            pooled_layers = min(group.sequences[0].feed.attention_layers, self._depth)
            if layer >= self._depth - pooled_layers:
                q_BHQE, k_BHKE, _ = _by_head(group, layer, q_THE, kv_T2HE)
                weights_BQK = _mean_weights(q_BHQE, k_BHKE, group.mask(window, q_THE.device))
                shares_BQK = weights_BQK.to(self.device) / pooled_layers
                for sequence, share in zip(group.sequences, shares_BQK, strict=True):
                    out = sequence.out
                    out.attention = share if out.attention is None else out.attention + share

    def finish(self, features_TD: Tensor) -> list[Activations]:
        """The outputs, in the order of the feeds."""
        for sequence in self.sequences:
            features = features_TD[sequence.rows]
            # A pass that fills a cache lives on for a block, and must not hold the whole batch with it.
            sequence.out.features = features.clone() if sequence.feed.keep_kv else features
        return self.outputs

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
        query_starts, key_starts = self.tensor(np.cumsum([queries, keys], axis=1, dtype=np.int32))
        return query_starts, key_starts, int(queries.max()), int(keys.max())

    def tensor(self, array: np.ndarray) -> Tensor:
        return to_device(array, self.device)


def _attend_group(group: _Group, layer: int, q_THE: Tensor, kv_T2HE: Tensor, window: int | None) -> Tensor:
    q_BHQE, k_BHKE, v_BHKE = _by_head(group, layer, q_THE, kv_T2HE)
    mask, grouped = group.mask(window, q_THE.device), q_BHQE.shape[1] != k_BHKE.shape[1]
    mixed_BHQE = scaled_dot_product_attention(q_BHQE, k_BHKE, v_BHKE, mask, enable_gqa=grouped)
    return mixed_BHQE.transpose(1, 2).flatten(0, 1).to(q_THE.dtype)


def _by_head(group: _Group, layer: int, q_THE: Tensor, kv_T2HE: Tensor) -> tuple[Tensor, ...]:
    """A group's queries, keys and values, each [B, H, Q or K, E]."""
    count, rows = len(group.sequences), group.rows
    if group.sequences[0].feed.past:
        kv = torch.cat([piece for s in group.sequences for piece in _past_and_own(s, layer, kv_T2HE)])
    else:
        kv = kv_T2HE[rows]
    q = q_THE[rows]
    if is_emulated(q.device, q.dtype):
        q, kv = q.float(), kv.float()
    q_BHQE = q.view(count, -1, *q.shape[1:]).transpose(1, 2)
    return q_BHQE, *kv.view(count, -1, *kv.shape[1:]).permute(2, 0, 3, 1, 4).unbind()


def _shape(feed: Feed) -> tuple[int, int, int]:
    """Sequences with neither a mask nor watched attention sort first."""
    return 2 * feed.attention_layers + (feed.allowed is not None), len(feed.ids), len(feed.past or ())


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


def _allowed(feed: Feed, window: int | None) -> np.ndarray | None:
    """[rows, past + rows], or None where every row sees every key."""
    allowed = feed.allowed
    if allowed is not None and feed.past:
        allowed = np.pad(allowed, ((0, 0), (len(feed.past), 0)), constant_values=True)
    if window is not None:
        stored = [np.arange(span.start, span.stop) for span in feed.past.spans] if feed.past else []
        keys = np.concatenate([*stored, feed.positions])
        if np.ptp(keys) > window:
            near = np.abs(feed.positions[:, None] - keys) <= window
            allowed = near if allowed is None else allowed & near
    return allowed


def _mean_weights(q_BHQE: Tensor, k_BHKE: Tensor, mask: Tensor | None) -> Tensor:
    k_BHKE = k_BHKE.repeat_interleave(q_BHQE.shape[1] // k_BHKE.shape[1], dim=1)
    scores_BHQK = (q_BHQE.float() * q_BHQE.shape[-1] ** -0.5) @ k_BHKE.float().mT
    if mask is not None:
        scores_BHQK.masked_fill_(~mask, -torch.inf)
    return scores_BHQK.softmax(-1).mean(1)

"""Many feeds packed into one row of tokens, without padding.

Everything but attention treats tokens alike, so a network sees [tokens, width] and leaves attention, edits
and recording to the batch. Shape suffixes: T tokens, B sequences, Q and K queries and keys of one sequence,
H heads, E head size, D width.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from maskfront.backbones.attention import PackedAttention, sort_key
from maskfront.backbones.device import to_device
from maskfront.backbones.feed import Activations, Feed, Packed


class Batch:
    def __init__(self, feeds: Sequence[Feed], depth: int, device: torch.device) -> None:
        self.device = device
        self.outputs = [Activations() for _ in feeds]
        self._depth = depth
        order = sorted(range(len(feeds)), key=lambda i: sort_key(feeds[i]))
        starts = accumulate((len(feeds[i].ids) for i in order), initial=0)
        self.sequences = [
            Packed(feeds[i], slice(start, start + len(feeds[i].ids)), self.outputs[i])
            for i, start in zip(order, starts, strict=False)
        ]
        self.attention = PackedAttention(self.sequences, depth, device)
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
        return [self.ids[group.rows].view(len(group.sequences), -1) for group in self.attention.groups]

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
                read = x_TD[start + feed.context_rows : start + len(feed.ids)]
                sequence.out.hidden.append(read.to(self.device, copy=True))
        return x_TD

    def attend(
        self,
        layer: int,
        q_THE: Tensor,
        kv_T2HE: Tensor,
        window: int | None = None,
        scale: float | None = None,
    ) -> Tensor:
        """Attention within each sequence, as its feed allows, to keys at most `window` positions away."""
        return self.attention.attend(layer, q_THE, kv_T2HE, window, scale)

    def finish(self, features_TD: Tensor) -> list[Activations]:
        """The outputs, in the order of the feeds."""
        for sequence in self.sequences:
            features = features_TD[sequence.read_rows]
            # A pass that fills a cache lives on for a block, and must not hold the whole batch with it.
            sequence.out.features = features.clone() if sequence.feed.keep_kv else features
        return self.outputs

    def tensor(self, array: np.ndarray) -> Tensor:
        return to_device(array, self.device)

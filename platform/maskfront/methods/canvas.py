"""One sequence while it is decoded. Rules read it; only the engine writes it."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from maskfront.backbones.description import Description
from maskfront.backbones.info import BackboneInfo
from maskfront.methods.look import Floats, Positions
from maskfront.methods.part import Part


class BackboneView(Protocol):
    info: BackboneInfo
    description: Description

    def embed(self, ids: NDArray[np.int64]) -> Floats: ...


class Canvas:
    ids: NDArray[np.int64]
    """The prompt, the generated positions, and any closing frame such as [SEP]. Read-only."""
    start: int
    end: int
    """The generated positions run from `start` up to `end`. Some models round them up to a whole block."""
    generated: Positions
    block: Positions
    """The positions of the current block that a rule decides."""
    block_end: int
    view: slice
    """The positions that a pass can show: all up to `end`, or on a block model the current block alone.

    There it may begin with tokens that `block` leaves out: the prompt's last, or one from a causal pass.
    """
    masked: Positions
    """M: the masks up to the end of the current block, left to right."""
    opening_masks: int
    """How many masks the block began with."""
    step: int
    """Steps taken in this block."""
    steps: int
    """Steps taken in all."""
    part: Part | None
    """The fitted part that the rule needs."""
    steering_part: Part | None
    shared: dict[str, Any]
    """What the guidance offers to the rule, by name."""

    def __init__(
        self,
        backbone: BackboneView,
        prompt_ids: Sequence[int],
        length: int,
        block_size: int,
        seed: Sequence[int] = (0,),
        part: Part | None = None,
        steering_part: Part | None = None,
    ) -> None:
        info = backbone.info
        self.backbone, self.part, self.steering_part = backbone, part, steering_part
        self.length, self.block_size, self.mask_id = length, block_size, info.mask_id
        self.start, self.end = len(prompt_ids), len(prompt_ids) + length
        if info.paradigm in ("block", "uniform"):
            self.end += -(self.end if info.paradigm == "block" else length) % block_size
        self._seed = seed
        self._hold(
            np.array([*prompt_ids, *[info.mask_id] * (self.end - self.start), *info.closing], np.int64)
        )
        self.counts: Counter[str] = Counter()
        self.shared = {}
        self.steps = 0
        self.open_block(self.start)

    @cached_property
    def prompt(self) -> Positions:
        """The positions of the prompt, without an opening frame such as [CLS]."""
        info = self.backbone.info
        framed = info.closing and tuple(self.ids[: len(info.opening)]) == info.opening
        return np.arange(len(info.opening) if framed else 0, self.start)

    @cached_property
    def rng(self) -> np.random.Generator:
        """Seeded by the item alone, so that draws do not depend on the batch."""
        return np.random.default_rng(self._seed)

    def separate_rng(self) -> np.random.Generator:
        """Another stream from the item's seed, whose draws leave those of `rng` as they are."""
        return np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=(1,)))

    @property
    def in_view(self) -> Positions:
        """The generated positions that a pass can show and a rule may change."""
        return self.block if self.backbone.info.has_exact_cache else self.generated

    def masks_in(self, positions: Positions) -> Positions:
        return positions[self._ids[positions] == self.mask_id]

    def visible_in(self, positions: Positions) -> Positions:
        return positions[self._ids[positions] != self.mask_id]

    def is_end(self, tokens: NDArray[np.int64]) -> NDArray[np.bool_]:
        return (tokens[:, None] == self.backbone.info.end_ids).any(1)

    def count(self, mechanism: str, times: int = 1) -> None:
        """Note that one of the method's `mechanisms` acted."""
        self.counts[mechanism] += int(times)

    def open_block(self, first: int) -> None:
        info = self.backbone.info
        opening = first - first % self.block_size if info.paradigm == "block" else first
        self.block_end = min(opening + self.block_size, self.end)
        self.block = np.arange(first + info.predicts_next, self.block_end)
        self.view = slice(opening, self.block_end) if info.has_exact_cache else slice(0, self.end)
        self.step = 0
        self._find_masks()
        self.opening_masks = len(self.masked)

    def write(self, positions: Positions, tokens: NDArray[np.int64] | int) -> None:
        self._ids[positions] = tokens
        self._find_masks()

    def cut(self, end: int) -> None:
        """Drop the generated positions from `end` on. The block keeps at least its first."""
        end = min(max(end, int(self.block[0]) + 1), self.end)
        ids, self.end = np.delete(self._ids, np.arange(end, self.end)), end
        self._hold(ids)
        self.block, self.block_end = self.block[self.block < end], min(self.block_end, end)
        self.view = slice(self.view.start, min(self.view.stop, end))
        self._find_masks()

    def _hold(self, ids: NDArray[np.int64]) -> None:
        self._ids, self.ids = ids, ids.view()
        self.ids.flags.writeable = False
        self.generated = np.arange(self.start, self.end)

    def _find_masks(self) -> None:
        self.masked = self.masks_in(self.generated[: self.block_end - self.start])

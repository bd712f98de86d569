"""The settings of a TRACELOCK fit, and how those left open follow from the backbone and the data."""

from dataclasses import dataclass
from math import ceil
from typing import Any

import pydantic
from pydantic import Field, PositiveInt

from maskfront.errors import UserError
from maskfront.fitting import Fitter


@dataclass(frozen=True)
class Size:
    width: int
    depth: int
    heads: int
    ff_width: int
    lr: float
    updates: int


SIZES = {
    2048: Size(width=384, depth=5, heads=8, ff_width=768, lr=1e-4, updates=36_000),
    257: Size(width=96, depth=2, heads=4, ff_width=192, lr=1e-3, updates=4_000),
    0: Size(width=48, depth=1, heads=4, ff_width=96, lr=2e-3, updates=2_400),
}
"""By the least width of the backbone. The first row is the paper's."""
_MOST_EPOCHS, _FEWEST_UPDATES, _FEWEST_VALIDATIONS = 20, 200, 10


def _by_size(meaning: str, **constraints: Any) -> Any:
    return Field(None, gt=0, description=f"{meaning} By default it follows the backbone.", **constraints)


class TraceLockSettings(Fitter):
    prompts: int = Field(7000, ge=2, description="The most training prompts to decode.")
    lengths: tuple[PositiveInt, ...] | None = Field(
        None,
        min_length=1,
        description="The traces' lengths. By default the one asked for and, from 64 on, its half.",
    )
    blocks: tuple[PositiveInt, ...] = Field(
        (8, 16, 32),
        min_length=1,
        description="Each trace has one of these numbers of blocks, none under 4 wide.",
    )
    val_fraction: float = Field(0.1, gt=0, lt=1, description="The share of the prompts kept for validation.")
    keep_fraction: float = Field(0.3, gt=0, le=1, description="The share of a trace's steps that are kept.")
    scratch_gb: float = Field(32.0, gt=0, description="Fewer steps are kept if the traces would exceed this.")

    state_dim: int = Field(256, ge=1, description="Numbers per state. A backbone no wider is not compressed.")
    diff_dim: int = Field(32, ge=1, description="Numbers per difference of two states, where compressed.")
    width: int | None = _by_size("The controller's width.")
    depth: int | None = _by_size("Its layers.")
    heads: int | None = _by_size("Its attention heads.")
    ff_width: int | None = _by_size("Its feed-forward width.")
    dropout: float = Field(0.1, ge=0, lt=1, description="Its dropout in training.")

    crop_min: float = Field(0.25, gt=0, le=1, description="The least share of an answer that a crop keeps.")
    negative_weight: float = Field(2.0, gt=0, description="The weight of a proposal that changes later.")
    rank_decay: float = Field(0.5, ge=0, le=1, description="The weight that the rightmost positive loses.")
    tau_penalty: float = Field(0.001, ge=0, description="The weight of the squared threshold logit.")

    lr: float | None = _by_size("AdamW's learning rate.")
    weight_decay: float = Field(0.01, ge=0, description="AdamW's weight decay.")
    batch_size: int = Field(64, ge=1, description="Examples per update, run in pieces on a full GPU.")
    clip: float = Field(1.0, gt=0, description="The largest norm of a gradient.")
    updates: int | None = Field(
        None, ge=1, description="The most updates. By default it follows the backbone and the amount of data."
    )
    val_every: int = Field(200, ge=1, description="Updates between validations; fewer in a short training.")
    lr_patience: int = Field(4, ge=0, description="Validations without a lower loss before the rate halves.")
    patience: int = Field(8, ge=1, description="Validations without any gain that stop the training.")

    score_metric = "val_f05"

    @pydantic.field_validator("lengths", "blocks", mode="before")
    @classmethod
    def _one_is_a_list(cls, value: Any) -> Any:
        return (value,) if isinstance(value, int) else value

    def size(self, backbone_width: int, examples: int | None = None) -> Size:
        """What is given, and the rest from `SIZES`. Few examples get few updates."""
        values = dict(vars(next(size for least, size in SIZES.items() if backbone_width >= least)))
        if examples is not None:
            enough = max(_FEWEST_UPDATES, ceil(_MOST_EPOCHS * examples / self.batch_size))
            values["updates"] = min(values["updates"], enough)
        size = Size(**{key: getattr(self, key) or value for key, value in values.items()})
        if size.width % size.heads:
            raise UserError(
                f"tracelock: `heads` ({size.heads}) must divide `width` ({size.width}). Change one."
            )
        return size

    def trace_lengths(self, length: int) -> tuple[int, ...]:
        """Half of a short canvas would cut most answers off, and teach the controller about stumps."""
        return self.lengths or ((length // 2, length) if length >= 64 else (length,))

    def validation_interval(self, updates: int) -> int:
        return min(self.val_every, ceil(updates / _FEWEST_VALIDATIONS))

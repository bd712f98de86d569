"""Trains the filter on files of the oracle's steps."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import inf
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from maskfront.errors import UserError
from maskfront.fitting import Workbench
from maskfront.methods import Floats
from maskfront_workloads.rules.learn2pd.network import initial_weights, logits

_VALIDATE_EVERY = 50
_REPORTED_THETA = 0.96
_NUMBERS_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class StepFile:
    """Float32 rows of [2, block], read a piece at a time. A full batch is the sum over the pieces."""

    path: Path
    block: int
    device: str

    @property
    def outputs(self) -> int:
        return self.path.stat().st_size // 8

    def __iter__(self) -> Iterator[tuple[Tensor, ...]]:
        """The inputs and the labels of each piece."""
        row = 2 * self.block
        with self.path.open("rb") as file:
            while len(
                piece := np.fromfile(file, np.float32, min(2 * self.outputs, _NUMBERS_AT_ONCE // row * row))
            ):
                yield torch.from_numpy(piece).to(self.device).view(-1, 2, self.block).unbind(1)

    def losses(self, weights: Mapping[str, Tensor]) -> Iterator[Tensor]:
        """Each piece's share of the mean cross-entropy."""
        for peaks, labels in self:
            yield (
                binary_cross_entropy_with_logits(logits(weights, peaks), labels, reduction="sum")
                / self.outputs
            )


def train(
    bench: Workbench, files: Mapping[str, StepFile], lr: float, epochs: int, patience: int
) -> tuple[dict[str, Floats], dict[str, float]]:
    """The weights with the lowest validation loss, and their figures."""
    initial = initial_weights(files["training"].block, np.random.default_rng(bench.seed))
    weights = {
        key: torch.tensor(array, device=bench.device, requires_grad=True) for key, array in initial.items()
    }
    optimizer = torch.optim.AdamW(weights.values(), lr)
    best: dict[str, Tensor] = {}
    best_loss, best_epoch = inf, 0
    for epoch in range(1, epochs + 1):
        optimizer.zero_grad()
        for share in files["training"].losses(weights):
            share.backward()
        optimizer.step()
        if epoch % _VALIDATE_EVERY == 0 or epoch == epochs:
            bench.report("Training the filter", epoch, epochs)
            current = {key: tensor.detach().clone() for key, tensor in weights.items()}
            if (loss := float(sum(files["validation"].losses(current)))) < best_loss:
                best, best_loss, best_epoch = current, loss, epoch
            if epoch - best_epoch >= patience:
                break
    if not best:
        raise UserError("learn2pd: the training diverged. Lower `lr`.")
    figures = {"val_loss": best_loss, "best_epoch": best_epoch, **_test(best, files["test"])}
    return {key: tensor.cpu().numpy() for key, tensor in best.items()}, figures


def _test(weights: Mapping[str, Tensor], steps: StepFile) -> dict[str, float]:
    hits = accepted = positives = 0.0
    for peaks, labels in steps:
        passes = logits(weights, peaks).sigmoid() > _REPORTED_THETA
        hits += labels[passes].sum().item()
        accepted += passes.sum().item()
        positives += labels.sum().item()
    return {
        "test_loss": float(sum(steps.losses(weights))),
        "test_precision": hits / max(accepted, 1),
        "test_recall": hits / max(positives, 1),
    }

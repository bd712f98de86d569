"""Trains the controller, and keeps the weights that validate best. B counts examples and T positions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import chain, count, islice
from math import inf
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from maskfront.errors import UserError
from maskfront.fitting import Workbench
from maskfront.methods import Floats
from maskfront_workloads.rules.tracelock.examples import Example, ExampleFile
from maskfront_workloads.rules.tracelock.network import Controller
from maskfront_workloads.rules.tracelock.settings import TraceLockSettings

_VALIDATION_THETA = 0.99
_MOST_VALIDATED = 2048
"""Examples. All those of a full-size fit would take longer than the updates between two validations."""


@dataclass(frozen=True)
class Batch:
    features_BTF: Tensor
    positions_BT: Tensor
    padding_BT: Tensor
    stable_BT: Tensor
    undecided_BT: Tensor
    weights_BT: Tensor

    @classmethod
    def of(cls, examples: Sequence[Example], settings: TraceLockSettings, device: str) -> Self:
        sizes, starts = np.array([(len(one.features), one.start) for one in examples]).T
        columns = np.arange(sizes.max())
        shape = (len(examples), len(columns))
        features = np.zeros((*shape, examples[0].features.shape[1]), np.float16)
        stable, undecided, weights = np.zeros(shape, bool), np.zeros(shape, bool), np.zeros(shape, np.float32)
        for row, one in enumerate(examples):
            generated = (row, slice(one.start, len(one.features)))
            features[row, : len(one.features)] = one.features
            stable[generated], undecided[generated] = one.stable, one.undecided
            weights[generated] = one.weights(settings.negative_weight, settings.rank_decay)
        arrays = (columns - starts[:, None], columns >= sizes[:, None], stable, undecided, weights)
        on_device = (torch.from_numpy(array).to(device) for array in arrays)
        return cls(torch.from_numpy(features).to(device).float(), *on_device)

    def through(self, controller: Controller) -> tuple[Tensor, Tensor]:
        return controller(self.features_BTF, self.positions_BT, self.padding_BT)

    def pieces(self, controller: Controller, free: int | None) -> list[Self]:
        """Its examples, in as few runs as fit `free` bytes while the controller trains on one."""
        examples, positions = self.padding_BT.shape
        each = training_bytes(controller.shape, positions)
        if free is not None and each > free:
            raise UserError(
                f"tracelock: training on one trace of {positions} positions needs {each / 2**30:.1f} GiB, "
                f"and the GPU has {free / 2**30:.1f} GiB beside the model. Lower `lengths` or `width`."
            )
        size = examples if free is None else free // each
        columns = (getattr(self, field.name).split(size) for field in fields(self))
        return [type(self)(*piece) for piece in zip(*columns, strict=True)]

    def loss(
        self, margins_BT: Tensor, tau_B1: Tensor, tau_penalty: float, whole: Self | None = None
    ) -> Tensor:
        """For a piece of a `whole` batch, its share of that batch's loss."""
        whole = whole or self
        weighted = binary_cross_entropy_with_logits(
            margins_BT, self.stable_BT.float(), self.weights_BT, reduction="sum"
        )
        share = len(self.weights_BT) / len(whole.weights_BT)
        return weighted / whole.weights_BT.sum() + share * tau_penalty * tau_B1.square().mean()


def training_bytes(shape: Mapping[str, int], positions: int) -> int:
    """A bound on what one example holds in float32 for the backward pass, were all attention weights kept."""
    rows = positions + 1
    in_layer = 14 * shape["width"] + 4 * shape["ff_width"] + 4 * shape["heads"] * rows
    return 4 * rows * (2 * shape["inputs"] + 4 * shape["width"] + shape["depth"] * in_layer)


def train(
    settings: TraceLockSettings, bench: Workbench, training: ExampleFile, validation: ExampleFile
) -> tuple[dict[str, int], dict[str, Floats], dict[str, float]]:
    """The controller's shape, its best weights, and their validation figures."""
    size, device = settings.size(bench.backbone.width, len(training)), torch.device(bench.device)
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(bench.seed)
        controller = Controller(
            training.inputs, size.width, size.depth, size.heads, size.ff_width, settings.dropout
        ).to(device)
        optimizer = torch.optim.AdamW(controller.parameters(), size.lr, weight_decay=settings.weight_decay)
        plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(
            optimizer, factor=0.5, patience=settings.lr_patience
        )
        rng = np.random.default_rng(bench.seed)
        epochs = chain.from_iterable(rng.permutation(len(training)) for _ in count())
        batches = islice(_batches(settings, bench, training, epochs, rng), size.updates)
        best, interval = _Best(), settings.validation_interval(size.updates)
        free = bench.free_memory()
        for update, batch in enumerate(batches, 1):
            optimizer.zero_grad()
            for piece in batch.pieces(controller, free):
                piece.loss(*piece.through(controller.train()), settings.tau_penalty, batch).backward()
            torch.nn.utils.clip_grad_norm_(controller.parameters(), settings.clip)
            optimizer.step()
            bench.report("Training the controller", update, size.updates)
            if update % interval == 0 or update == size.updates:
                figures = _validate(controller, settings, bench, validation)
                plateau.step(figures["val_loss"])
                best.consider(controller, {**figures, "best_update": update})
                if best.stale >= settings.patience:
                    break
    if not best.tensors:
        raise UserError("tracelock: the training diverged. Lower `lr`.")
    return controller.shape, best.tensors, best.figures


class _Best:
    """The highest F0.5. Until any score reaches the threshold, that is 0 throughout and the loss decides."""

    def __init__(self) -> None:
        self.tensors: dict[str, Floats] = {}
        self.figures: dict[str, float] = {}
        self.stale = 0
        self._rank, self._lowest_loss = (0.0, -inf), inf

    def consider(self, controller: Controller, figures: dict[str, float]) -> None:
        loss = figures["val_loss"]
        rank = (figures["val_f05"], -loss)
        self.stale = 0 if rank > self._rank or loss < self._lowest_loss else self.stale + 1
        self._lowest_loss = min(self._lowest_loss, loss)
        if rank > self._rank:
            self._rank, self.tensors, self.figures = rank, controller.tensors(), figures


def _batches(
    settings: TraceLockSettings,
    bench: Workbench,
    examples: ExampleFile,
    order: Iterator[int],
    rng: np.random.Generator,
) -> Iterator[Batch]:
    while numbers := list(islice(order, settings.batch_size)):
        crops = [example.cropped(rng.uniform(settings.crop_min, 1)) for example in examples.read(numbers)]
        yield Batch.of(crops, settings, bench.device)


@torch.no_grad()
def _validate(
    controller: Controller, settings: TraceLockSettings, bench: Workbench, examples: ExampleFile
) -> dict[str, float]:
    """Figures on the same examples and crops each time. Precision and recall leave end tokens out."""
    rng = np.random.default_rng(bench.seed)
    order = iter(rng.permutation(len(examples))[:_MOST_VALIDATED])
    loss = weight = hits = accepted = positives = 0.0
    free = bench.free_memory()
    for batch in _batches(settings, bench, examples, order, rng):
        outputs = (piece.through(controller.eval()) for piece in batch.pieces(controller, free))
        margins_BT, tau_B1 = map(torch.cat, zip(*outputs, strict=True))
        weight += (share := batch.weights_BT.sum().item())
        loss += share * batch.loss(margins_BT, tau_B1, settings.tau_penalty).item()
        passes = margins_BT[batch.undecided_BT].sigmoid() >= _VALIDATION_THETA
        stable = batch.stable_BT[batch.undecided_BT]
        hits += (passes & stable).sum().item()
        accepted += passes.sum().item()
        positives += stable.sum().item()
    return {
        "val_loss": loss / weight,
        "val_precision": hits / max(accepted, 1),
        "val_recall": hits / max(positives, 1),
        "val_f05": 1.25 * hits / max(accepted + 0.25 * positives, 1),
    }

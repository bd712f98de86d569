"""The loss and the training loop that `tiny` and `tiny-block` share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from maskfront.backbones.architectures.shape import Shape
from maskfront.backbones.batch import Batch
from maskfront.backbones.feed import Feed
from maskfront.backbones.models.transformer import Transformer

_WARM_UP, _COOL_DOWN = 0.02, 0.4


@dataclass(frozen=True)
class Example:
    feed: Feed
    targets: np.ndarray
    """The right token for each of the feed's rows, after its `context_rows`."""
    weights: np.ndarray
    """How much each target counts in the loss."""


def new_network(shape: Shape, seed: int) -> Transformer:
    torch.manual_seed(seed)
    network = Transformer(shape)
    torch.nn.init.normal_(network.embedding.weight, std=0.3)
    return network


def optimise(
    network: Transformer,
    optimizers: Sequence[torch.optim.Optimizer],
    draw_batch: Callable[[], list[Example]],
    steps: int,
    on_step: Callable[[float], None],
) -> None:
    """Train on a new batch at every step. Each learning rate rises to its optimizer's, holds, and falls."""

    def share_of_peak(step: int) -> float:
        return min((step + 1) / (_WARM_UP * steps), 1, (1 - step / steps) / _COOL_DOWN)

    schedules = [torch.optim.lr_scheduler.LambdaLR(optimizer, share_of_peak) for optimizer in optimizers]
    for _ in range(steps):
        loss = _loss(network, draw_batch())
        network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for optimizer, schedule in zip(optimizers, schedules, strict=True):
            optimizer.step()
            schedule.step()
        on_step(loss.item())


def _loss(network: Transformer, examples: list[Example]) -> torch.Tensor:
    batch = Batch([example.feed for example in examples], network.shape.depth, torch.device("cpu"))
    features = torch.cat([output.features for output in batch.finish(network(batch))])
    targets = torch.from_numpy(np.concatenate([example.targets for example in examples]))
    weights = torch.from_numpy(np.concatenate([example.weights for example in examples]))
    return (cross_entropy(network.head(features), targets, reduction="none") * weights).sum() / weights.sum()

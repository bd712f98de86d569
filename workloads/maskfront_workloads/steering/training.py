"""Trains the autoencoder on the stored activations, and resumes where an interrupted run last saved."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from maskfront.fitting import Workbench, written
from maskfront_workloads.steering.activations import Shard
from maskfront_workloads.steering.autoencoder import TOKENS_AT_ONCE, Autoencoder
from maskfront_workloads.steering.features import Array

_SAVE_EVERY_S = 30
_TOKENS_FOR_STATISTICS = 8192


class _Sampler:
    """A batch depends on the seed and the step alone, so a resumed run equals an unbroken one."""

    def __init__(self, shards: Sequence[Shard], bench: Workbench) -> None:
        self._shards, self._bench = shards, bench
        self._rows = [np.flatnonzero(~shard.held_out_N) for shard in shards]
        self._starts = np.cumsum([0, *map(len, self._rows)])

    def draw(self, step: int, size: int) -> torch.Tensor:
        chosen = np.sort(
            np.random.default_rng([self._bench.seed, step]).integers(self._starts[-1], size=size)
        )
        pieces = np.split(chosen, np.searchsorted(chosen, self._starts[1:-1]))
        batch = [
            shard.h_ND[rows[piece - start]]
            for shard, rows, piece, start in zip(self._shards, self._rows, pieces, self._starts, strict=False)
        ]
        return torch.from_numpy(np.concatenate(batch)).to(self._bench.device).float()


def train(
    bench: Workbench,
    shards: Sequence[Shard],
    checkpoint: Path,
    *,
    dict_size: int,
    k: int,
    steps: int,
    batch_size: int,
    lr: float,
) -> Autoencoder:
    sampler = _Sampler(shards, bench)
    autoencoder = _untrained(sampler.draw(steps, _TOKENS_FOR_STATISTICS), dict_size, k, bench.seed)
    optimizer, done = torch.optim.Adam(autoencoder.parameters(), lr, fused=True), 0
    if checkpoint.exists():
        state = torch.load(checkpoint, weights_only=True, map_location=bench.device)
        autoencoder.load_state_dict(state["autoencoder"])
        optimizer.load_state_dict(state["optimizer"])
        done = state["done"]
    saved = time.monotonic()
    for step in range(done, steps):
        h_ND = sampler.draw(step, batch_size)
        optimizer.zero_grad()
        ((autoencoder(h_ND) - h_ND) / autoencoder.scale).square().sum(1).mean().backward()
        optimizer.step()
        autoencoder.renormalise()
        if step + 1 == steps or time.monotonic() - saved > _SAVE_EVERY_S:
            state = {"autoencoder": autoencoder.state_dict(), "optimizer": optimizer.state_dict()}
            with written(checkpoint) as file:
                torch.save({**state, "done": step + 1}, file)
            saved = time.monotonic()
        bench.report("Training the autoencoder", step + 1, steps)
    return autoencoder


def _untrained(h_ND: torch.Tensor, dict_size: int, k: int, seed: int) -> Autoencoder:
    mean_D = h_ND.mean(0)
    columns_FD = torch.randn(dict_size, len(mean_D), generator=torch.Generator().manual_seed(seed))
    scale = float((h_ND - mean_D).square().mean().sqrt()) or 1.0
    return Autoencoder(columns_FD, mean_D.cpu(), scale, k).to(h_ND.device)


@torch.no_grad()
def explained_variance(autoencoder: Autoencoder, shards: Sequence[Shard]) -> float:
    """On the tokens of the texts that training never drew."""
    count, error, squares = 0, 0.0, 0.0
    total_D: Array = np.zeros(autoencoder.columns.shape[1])
    for shard in shards:
        held_out = torch.from_numpy(shard.h_ND[shard.held_out_N]).float()
        for h_ND in held_out.to(autoencoder.columns.device).split(TOKENS_AT_ONCE):
            error += float((autoencoder(h_ND) - h_ND).square().sum())
            exact_ND = h_ND.cpu().numpy().astype(np.float64)
            count, squares, total_D = (
                count + len(h_ND),
                squares + (exact_ND**2).sum(),
                total_D + exact_ND.sum(0),
            )
    return float(1 - error / (squares - total_D @ total_D / count))

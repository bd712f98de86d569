"""Trains the autoencoder on the stored activations, and resumes where an interrupted run last saved."""

import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from maskfront.fitting import Workbench, written
from maskfront_workloads.steering.activations import Shard
from maskfront_workloads.steering.autoencoder import TOKENS_AT_ONCE, Autoencoder
from maskfront_workloads.steering.features import Array
from maskfront_workloads.steering.sizes import Sizes

_SAVE_EVERY_S = 30
_SAVED_BYTES_A_SECOND = 10 << 20
"""A large state is saved more rarely: the 6 GiB for an 8B model every ten minutes."""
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
    sizes: Sizes,
    *,
    k: int,
    steps: int,
    lr: float,
) -> Autoencoder:
    sampler = _Sampler(shards, bench)
    autoencoder = _untrained(sampler.draw(steps, _TOKENS_FOR_STATISTICS), sizes.dict_size, k, bench.seed)
    optimizer, done = torch.optim.Adam(autoencoder.parameters(), lr, fused=True), 0
    if checkpoint.exists():
        state = torch.load(checkpoint, weights_only=True, map_location="cpu")  # The GPU has no room.
        autoencoder.load_state_dict(state["autoencoder"])
        done = state["done"]
        if done < steps:
            optimizer.load_state_dict(state["optimizer"])
        del state
    state_bytes = 3 * sum(parameter.nbytes for parameter in autoencoder.parameters())
    interval, saved = max(_SAVE_EVERY_S, state_bytes / _SAVED_BYTES_A_SECOND), time.monotonic()
    for step in range(done, steps):
        h_ND = sampler.draw(step, sizes.batch_size)
        ((autoencoder(h_ND) - h_ND) / autoencoder.scale).square().sum(1).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        autoencoder.renormalise()
        is_last = step + 1 == steps
        if is_last or time.monotonic() - saved > interval:
            state = {"autoencoder": autoencoder.state_dict(), "sizes": asdict(sizes), "done": step + 1}
            with written(checkpoint) as file:
                torch.save(state if is_last else {**state, "optimizer": optimizer.state_dict()}, file)
            saved = time.monotonic()
        bench.report("Training the autoencoder", step + 1, steps)
    return autoencoder


def saved_sizes(checkpoint: Path) -> Sizes | None:
    """None for a checkpoint of release 0.1.0, which always had the usual sizes."""
    sizes = torch.load(checkpoint, weights_only=True, map_location="cpu", mmap=True).get("sizes")
    return Sizes(**sizes) if sizes else None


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

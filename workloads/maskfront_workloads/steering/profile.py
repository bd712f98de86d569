"""How strongly each feature is active as unsteered samples fill in."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from maskfront.fitting import Decoded, Request, Workbench, written
from maskfront.methods import Recipe
from maskfront_workloads.rules.quota import Quota
from maskfront_workloads.steering.activations import is_ordinary
from maskfront_workloads.steering.autoencoder import Autoencoder
from maskfront_workloads.steering.features import Array
from maskfront_workloads.steering.schedule import progress_bin

_SAMPLES_AT_ONCE = 32


def measure(
    bench: Workbench, autoencoder: Autoencoder, checkpoint: Path, *, layer: int, samples: int, bins: int
) -> Array:
    """[bins, features]. One token is drawn a step, so with no more bins than positions none is empty."""
    bins = min(bins, bench.length)
    totals, tokens, done = np.zeros((bins, len(autoencoder.columns))), np.zeros(bins), 0
    if checkpoint.exists():
        with np.load(checkpoint) as saved:
            totals, tokens, done = saved["totals"], saved["tokens"], int(saved["done"])
    for first in range(done, samples, _SAMPLES_AT_ONCE):
        bench.report("Measuring when attributes form", first, samples)
        numbers = range(first, min(first + _SAMPLES_AT_ONCE, samples))
        for steps in _histories(bench, numbers, layer):
            h_ND = np.concatenate(steps)
            bin_S = [progress_bin(step, bench.length, bins) for step in range(len(steps))]
            kept, bin_N = is_ordinary(h_ND), np.repeat(bin_S, [len(h) for h in steps])
            totals += autoencoder.totals(h_ND[kept], bin_N[kept], bins)
            tokens += np.bincount(bin_N[kept], minlength=bins)
        with written(checkpoint) as file:
            np.savez(file, totals=totals, tokens=tokens, done=numbers.stop)
    bench.report("Measuring when attributes form", samples, samples)
    return totals / np.maximum(tokens, 1)[:, None]


def _histories(bench: Workbench, numbers: range, layer: int) -> Iterator[list[Array]]:
    """For each sample and each token drawn, the residual stream of the generated positions that were fed."""
    assert bench.residuals, "the platform always gives a way to read the residual stream"
    block = bench.backbone.block_size or bench.block
    recipe = Recipe(
        rule=Quota(order="random"), length=bench.length, block=block, temperature=1, stop_at_eos=False
    )
    prompts = [bench.prompts[number % len(bench.prompts)] for number in numbers]
    requests = [
        Request(prompt, recipe, (bench.seed, number), memo=False)
        for prompt, number in zip(prompts, numbers, strict=True)
    ]
    for prompt, decoded in zip(prompts, list(bench.decode(requests)), strict=True):
        drawn = np.argsort(decoded.commit_steps)
        canvases = ([*prompt, *ids, *bench.backbone.closing] for ids in _replay(bench, decoded))
        streams = zip(drawn, bench.residuals(canvases, layer), strict=True)
        yield [h[_fed(bench, len(prompt), position)] for position, h in streams]


def _replay(bench: Workbench, decoded: Decoded) -> Iterator[list[int]]:
    for step in sorted(decoded.commit_steps):
        yield np.where(np.less(decoded.commit_steps, step), decoded.ids, bench.backbone.mask_id).tolist()


def _fed(bench: Workbench, start: int, drawn: int) -> slice:
    """All the generated positions, or on a block model those in the block of the one that was drawn."""
    size = bench.backbone.block_size
    if size is None:
        return slice(start, start + bench.length)
    first = start + drawn - (start + drawn) % size
    return slice(max(first, start), first + size)

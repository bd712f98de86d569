"""When each attribute forms, as unsteered samples fill in.

Shape suffixes: S steps, J bins of progress, T targets, F features, N tokens, D width.
"""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from maskfront.fitting import Decoded, Request, Workbench, written
from maskfront.methods import Recipe
from maskfront_workloads.rules.quota import Quota
from maskfront_workloads.steering.activations import is_ordinary
from maskfront_workloads.steering.autoencoder import Autoencoder
from maskfront_workloads.steering.features import Array
from maskfront_workloads.steering.schedule import progress_bin

_SAMPLES_AT_ONCE = 32


class Profiles(NamedTuple):
    activation_JF: Array
    """Each feature's mean activation."""
    variance_TJ: Array
    """How much a step's change in each target's reading varies from sample to sample.

    Unsteered samples fall to either side of an attribute, so its forming cancels in a mean and shows here.
    """


def measure(
    bench: Workbench,
    autoencoder: Autoencoder,
    probes_TD: Array,
    checkpoint: Path,
    *,
    layer: int,
    samples: int,
    bins: int,
) -> Profiles:
    """A target's reading is the mean of the generated positions along its probe.

    One token is drawn a step, so with no more bins than positions none is empty.
    """
    bins = min(bins, bench.length)
    bin_S = np.array([progress_bin(step, bench.length, bins) for step in range(bench.length)])
    totals, tokens = np.zeros((bins, len(autoencoder.columns))), np.zeros(bins)
    changes: list[Array] = []
    if checkpoint.exists():
        with np.load(checkpoint) as saved:
            totals, tokens, changes = saved["totals"], saved["tokens"], list(saved["changes"])
    for first in range(len(changes), samples, _SAMPLES_AT_ONCE):
        bench.report("Measuring when attributes form", first, samples)
        for steps in _histories(bench, range(first, min(first + _SAMPLES_AT_ONCE, samples)), layer):
            h_ND = np.concatenate([before for before, _ in steps])
            kept, bin_N = is_ordinary(h_ND), np.repeat(bin_S, [len(before) for before, _ in steps])
            totals += autoencoder.totals(h_ND[kept], bin_N[kept], bins)
            tokens += np.bincount(bin_N[kept], minlength=bins)
            changes.append(np.stack([probes_TD @ _mean_change(before, after) for before, after in steps]))
        with written(checkpoint) as file:
            np.savez(file, totals=totals, tokens=tokens, changes=changes)
    bench.report("Measuring when attributes form", samples, samples)
    variance_ST = np.var(changes, axis=0, dtype=np.float64)
    variance_JT = np.stack([variance_ST[bin_S == number].mean(0) for number in range(bins)])
    return Profiles(totals / np.maximum(tokens, 1)[:, None], variance_JT.T)


def _mean_change(before_ND: Array, after_ND: Array) -> Array:
    """Over the positions that are ordinary both before and after."""
    kept_N = is_ordinary(np.concatenate([before_ND, after_ND])).reshape(2, -1).all(0)
    return (after_ND - before_ND)[kept_N].sum(0) / max(1, kept_N.sum())


def _histories(bench: Workbench, numbers: range, layer: int) -> Iterator[list[tuple[Array, Array]]]:
    """For each sample and each token drawn, the residual stream of the fed positions before and after."""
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
        fed = [_fed(bench, len(prompt), position) for position in drawn]
        steps = zip(fed, pairwise(bench.residuals(canvases, layer)), strict=True)
        yield [(before[rows], after[rows]) for rows, (before, after) in steps]


def _replay(bench: Workbench, decoded: Decoded) -> Iterator[list[int]]:
    for step in sorted(decoded.commit_steps):
        yield np.where(np.less(decoded.commit_steps, step), decoded.ids, bench.backbone.mask_id).tolist()
    yield decoded.ids


def _fed(bench: Workbench, start: int, drawn: int) -> slice:
    """All the generated positions, or on a block model those in the block of the one that was drawn."""
    size = bench.backbone.block_size
    if size is None:
        return slice(start, start + bench.length)
    first = start + drawn - (start + drawn) % size
    return slice(max(first, start), first + size)

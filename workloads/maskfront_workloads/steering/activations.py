"""The residual stream of masked texts, collected in shards on disk so that memory does not grow with it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from maskfront.fitting import Workbench, written
from maskfront_workloads.steering.features import Array

FEWEST_TEXTS = 3
"""Of a class."""
_SEQUENCES_PER_SHARD = 256
_MOST_MASKINGS = 16
_HELD_OUT_EVERY = 10
_MASSIVE = 10
"""Transformers park a few tokens at hundreds of times the usual norm. They would swamp every statistic."""


@dataclass(frozen=True)
class Text:
    attribute: str
    label: str
    ids: Sequence[int]
    rates: Array
    """One for each time that it is masked and run."""


@dataclass(frozen=True)
class Shard:
    texts: Sequence[Text]
    h_ND: Array
    text_N: Array
    """Each token's text, as an index into `texts`."""

    @property
    def held_out_N(self) -> Array:
        return self.text_N % _HELD_OUT_EVERY == 0


def is_ordinary(h_ND: Array) -> Array:
    norms = np.linalg.norm(h_ND, axis=1)
    return norms <= _MASSIVE * np.quantile(norms, 0.5, method="lower")


def choose_texts(bench: Workbench, per_attribute: int, text_tokens: int, tokens: int) -> list[Text]:
    """Shuffled, and masked as often as it takes to give about `tokens`.

    Within a class the mask rates are spread evenly over (0, 1). The rate moves the activations far more than
    any attribute does, so a chance difference between the classes' rates would pass for a direction.
    """
    info, rng = bench.backbone, np.random.default_rng(bench.seed)
    frame = len(info.opening)
    longest = min(frame + text_tokens, info.max_length - len(info.closing))
    corpora = {
        (attribute, label): [ids[:longest] for ids in texts if len(ids) > frame][
            : max(FEWEST_TEXTS, per_attribute // len(classes))
        ]
        for attribute, classes in bench.texts.items()
        for label, texts in classes.items()
    }
    available = sum(len(ids) - frame for texts in corpora.values() for ids in texts)
    maskings = int(np.clip(round(tokens / available), 1, _MOST_MASKINGS))
    chosen = []
    for (attribute, label), texts in corpora.items():
        count = len(texts) * maskings
        rates = ((np.arange(count) + rng.random(count)) / count).reshape(maskings, -1)
        chosen += [
            Text(attribute, label, ids, own)
            for ids, own in zip(texts, rng.permuted(rates, axis=1).T, strict=True)
        ]
    return [chosen[index] for index in rng.permutation(len(chosen))]


def collect(bench: Workbench, texts: Sequence[Text], layer: int, folder: Path) -> list[Shard]:
    """Shards that `folder` already holds are not run again."""
    size, shards = _SEQUENCES_PER_SHARD // len(texts[0].rates), []
    for first in range(0, len(texts), size):
        bench.report("Collecting activations", first, len(texts))
        some, paths = texts[first : first + size], [folder / f"{name}-{first}.npy" for name in ("h", "text")]
        if not paths[-1].exists():
            for path, array in zip(paths, _run(bench, some, layer, first), strict=True):
                with written(path) as file:
                    np.save(file, array)
        shards.append(Shard(some, np.load(paths[0], mmap_mode="r"), np.load(paths[1])))
    bench.report("Collecting activations", len(texts), len(texts))
    return shards


def _run(bench: Workbench, texts: Sequence[Text], layer: int, number: int) -> tuple[Array, Array]:
    assert bench.residuals, "the platform always gives a way to read the residual stream"
    info, rng = bench.backbone, np.random.default_rng([bench.seed, number])
    frame = len(info.opening)

    def masked() -> Iterator[list[int]]:
        for text in texts:
            for rate in text.rates:
                body = np.where(rng.random(len(text.ids) - frame) < rate, info.mask_id, text.ids[frame:])
                yield [*text.ids[:frame], *body.tolist(), *info.closing]

    streams = bench.residuals(masked(), layer)
    by_text = [
        np.concatenate([h[frame : len(text.ids)] for h in islice(streams, len(text.rates))]) for text in texts
    ]
    h_ND, text_N = np.concatenate(by_text), np.repeat(np.arange(len(texts)), [len(h) for h in by_text])
    kept = is_ordinary(h_ND)
    fits_half = np.abs(h_ND[kept]).max() < np.finfo(np.float16).max
    return h_ND[kept].astype(np.float16 if fits_half else np.float32), text_N[kept]

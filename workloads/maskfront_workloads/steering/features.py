"""Which features of the dictionary stand for an attribute, and how far two attributes can interfere."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Moments:
    """Of each feature's mean activation in a text, over the texts of a corpus. They add up across chunks."""

    texts: int
    total: Array
    squares: Array

    @classmethod
    def of(cls, means_NF: Array) -> Self:
        means_NF = means_NF.astype(np.float64)
        return cls(len(means_NF), means_NF.sum(0), np.square(means_NF).sum(0))

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.texts + other.texts, self.total + other.total, self.squares + other.squares)

    @property
    def mean(self) -> Array:
        return self.total / self.texts

    @property
    def scatter(self) -> Array:
        return np.maximum(self.squares - self.total * self.mean, 0)


def gaps_and_effects(target: Moments, contrast: Moments) -> tuple[Array, Array]:
    """For each feature, the difference of the corpora's means, and Cohen's d."""
    gaps = target.mean - contrast.mean
    pooled = np.sqrt((target.scatter + contrast.scatter) / (target.texts + contrast.texts - 2))
    return gaps, gaps / (pooled + 1e-8)


def select(effects: Mapping[str, Array], count: int) -> dict[str, NDArray[np.int64]]:
    """Each attribute's features of the largest |d|. One that several want goes to the larger |d|."""
    names = sorted(effects)
    sizes_FA = np.abs(np.stack([effects[name] for name in names], axis=1))
    count = min(count, len(sizes_FA) // len(names))
    chosen: dict[str, list[int]] = {name: [] for name in names}
    taken: set[int] = set()
    for index in np.argsort(-sizes_FA, axis=None, kind="stable"):
        feature, attribute = divmod(int(index), len(names))
        if feature not in taken and len(own := chosen[names[attribute]]) < count:
            own.append(feature)
            taken.add(feature)
            if len(taken) == count * len(names):
                break
    return {name: np.array(features, np.int64) for name, features in chosen.items()}


def effectiveness_ratios(effects: Mapping[str, float], floor: float) -> dict[str, float]:
    """Each attribute's mean |d| as a share of the strongest's. Dividing by it evens the attributes out."""
    strongest = max(effects.values())
    return {name: max(floor, effect / strongest) if strongest else 1.0 for name, effect in effects.items()}


class Interference(NamedTuple):
    """How far one attribute's direction reaches along another's features: `actual` <= `bound` <= `loose`."""

    actual: float
    bound: float
    loose: float
    coherence: float
    """The largest cosine between a feature of the one and a feature of the other."""


def interference(columns_ND: Array, gaps_N: Array, other_MD: Array) -> Interference:
    gram_MN = other_MD.astype(np.float64) @ columns_ND.T
    size, coherence = float(np.linalg.norm(gaps_N)), float(np.abs(gram_MN).max())
    return Interference(
        actual=float(np.linalg.norm(gram_MN @ gaps_N)),
        bound=float(np.linalg.norm(gram_MN, 2)) * size,
        loose=coherence * gram_MN.size**0.5 * size,
        coherence=coherence,
    )

"""How the texts of each class differ from those of the attribute's other classes."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from maskfront.fitting import Workbench
from maskfront_workloads.steering.activations import Shard
from maskfront_workloads.steering.autoencoder import Autoencoder
from maskfront_workloads.steering.features import Array, Moments, gaps_and_effects


@dataclass(frozen=True)
class Corpus:
    features: Moments
    means_ND: Array
    """Each text's mean activation."""

    def __add__(self, other: "Corpus") -> "Corpus":
        return Corpus(self.features + other.features, np.concatenate([self.means_ND, other.means_ND]))


def read_corpora(
    bench: Workbench, autoencoder: Autoencoder, shards: Sequence[Shard]
) -> dict[str, dict[str, Corpus]]:
    """By attribute and class."""
    moments: dict[tuple[str, str], Moments] = {}
    means: dict[tuple[str, str], list[Array]] = defaultdict(list)
    for done, shard in enumerate(shards, 1):
        size = len(shard.texts)
        tokens = np.bincount(shard.text_N, minlength=size)[:, None]
        features = autoencoder.totals(shard.h_ND, shard.text_N, size) / np.maximum(tokens, 1)
        by_text = np.split(shard.h_ND, np.cumsum(tokens)[:-1])
        for text, features_F, h_ND in zip(shard.texts, features, by_text, strict=True):
            if len(h_ND):
                key, own = (text.attribute, text.label), Moments.of(features_F[None])
                moments[key] = moments[key] + own if key in moments else own
                means[key].append(h_ND.mean(0, dtype=np.float32))
        bench.report("Comparing the classes", done, len(shards))
    return {
        attribute: {
            label: Corpus(moments[attribute, label], np.stack(means[attribute, label])) for label in some
        }
        for attribute, some in bench.texts.items()
    }


def contrast(corpora: dict[str, Corpus], label: str) -> dict[str, Array]:
    """For one target: the features' gaps and effects, and the baselines' unit vectors."""
    target, rest = corpora[label], reduce(add, (one for name, one in corpora.items() if name != label))
    gaps, effects = gaps_and_effects(target.features, rest.features)
    difference_D = target.means_ND.mean(0) - rest.means_ND.mean(0)
    pooled_ND = (target + rest).means_ND
    pooled_ND = (pooled_ND - pooled_ND.mean(0)) / (np.sqrt(pooled_ND.var(0).sum()) or 1)
    is_target = np.arange(len(pooled_ND)) < len(target.means_ND)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        probe_D = LogisticRegression(class_weight="balanced", max_iter=500).fit(pooled_ND, is_target).coef_[0]
    axis_D = PCA(1, svd_solver="randomized", random_state=0).fit(pooled_ND).components_[0]
    return {
        "gaps": gaps,
        "effects": effects,
        "contrastive": _unit(difference_D),
        "probe": _unit(probe_D),
        "pca": axis_D if axis_D @ difference_D >= 0 else -axis_D,
    }


def _unit(vector: Array) -> Array:
    return vector / (np.linalg.norm(vector) or 1)

"""Steering parts with random contents, and labelled texts with a planted attribute."""

import numpy as np

from maskfront.methods import Part
from maskfront_workloads.steering.learnt import KIND, Learnt

CLASSES = {"tone": ["warm", "cold"], "topic": ["sea", "sky", "land"]}


def random_part(info, *, activation=None, variance=None, seed=0):
    rng, features, targets = np.random.default_rng(seed), 64, 5

    def unit_rows(count):
        rows = rng.normal(size=(count, info.width))
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    gaps = rng.normal(size=(targets, features))
    profile = rng.random(8).cumsum() if activation is None else np.asarray(activation, float)
    learnt = Learnt(
        layer=1,
        classes=CLASSES,
        columns_FD=unit_rows(features),
        gaps_TF=gaps,
        effects_TF=gaps * np.array([1, 1, 3, 3, 3])[:, None],
        activation_JF=np.outer(profile, np.ones(features)),
        contrastive_TD=unit_rows(targets),
        probe_TD=unit_rows(targets),
        pca_TD=unit_rows(targets),
        variance_TJ=None if variance is None else np.array(variance, float),
    )
    return Part(KIND, info.identity, learnt.tensors, learnt.config | {"texts": {}, "settings": {}})


def planted(letters, count, seed):
    """Puzzles of `tiny` that use only these letters."""
    rng = np.random.default_rng(seed)
    return [f"shuffle {''.join(rng.choice(list(letters), 6))}" for _ in range(count)]


def labelled(path, **letters):
    """A file with a class for each set of letters."""
    rows = [f"{text},{label}\n" for label, some in letters.items() for text in planted(some, 60, 0)]
    path.write_text("text,label\n" + "".join(rows))
    return path

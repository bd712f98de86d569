"""The judge of one attribute: a ready-made classifier, or a regression on texts that steering never sees."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from scipy.special import softmax

from maskfront.errors import UserError
from maskfront.storage.atomic import write_atomically
from maskfront.storage.home import home
from maskfront_workloads.tasks.attributes.corpus import ByClass, Corpus
from maskfront_workloads.tasks.attributes.networks import Classifier, Encoder, Matrix
from maskfront_workloads.tasks.attributes.source import FittedJudge

_CHECKED_TEXTS = 200
"""A ready-made judge's accuracy is then known to within about 4 points."""
_FOLDS = 5
_INVERSE_PENALTIES = (1.0, 3.0, 10.0, 30.0, 100.0)


@dataclass(frozen=True)
class Judge:
    classes: Sequence[str]
    network: Classifier | Encoder
    confidences: Callable[[Matrix], Matrix]
    """From the network's rows to a column for each class."""
    note: str


def ready_made(attribute: str, corpus: Corpus, renamed: Mapping[str, str]) -> Judge:
    network, classes = Classifier(corpus.judge), list(corpus.for_steering)
    named = {label.casefold(): name for label, name in renamed.items()}
    meant = [named.get(label.casefold(), label).casefold() for label in network.labels]
    # A label that stands for no class, such as `neutral`, keeps its share of the probability.
    membership = np.array([[label == name.casefold() for name in classes] for label in meant], dtype=float)
    if missing := [name for name, found in zip(classes, membership.sum(0), strict=True) if not found]:
        raise UserError(
            f"the judge of '{attribute}' has no label for the class '{missing[0]}'. Its labels are "
            f"{', '.join(network.labels[:20])}: give each one's class in `judge_labels`."
        )
    texts, truth = _sample(corpus.for_judge, classes, max(10, _CHECKED_TEXTS // len(classes)))
    accuracy = _accuracy(network(texts) @ membership, truth)
    basis = "texts from its own training set, which flatter it" if corpus.judge_has_seen_them else "texts"
    note = _note(attribute, corpus.judge, accuracy, f"on {len(texts):,} {basis}", len(classes))
    return Judge(classes, network, lambda rows: rows @ membership, note)


def fitted(attribute: str, corpus: Corpus, encoder: Encoder, settings: FittedJudge) -> Judge:
    classes = list(corpus.for_judge)
    texts, truth = _sample(corpus.for_judge, classes, settings.texts)
    file = _cache_file(encoder, settings, texts, truth)
    try:
        learnt = safetensors.numpy.load_file(file)
    except (OSError, safetensors.SafetensorError):
        learnt = _regress(encoder(texts, settings.tokens), truth)
        with suppress(OSError):  # A home that cannot be written to only costs the time to fit again.
            file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(file, safetensors.numpy.save(learnt))
    what, basis = f"a regression on {encoder.name}", f"by cross-validation on {len(texts):,} texts"
    note = _note(attribute, what, learnt["accuracy"].item(), basis, len(classes))
    return Judge(classes, encoder, lambda rows: softmax(rows @ learnt["weights"] + learnt["bias"], 1), note)


def _sample(texts: ByClass, classes: Sequence[str], most: int) -> tuple[list[str], NDArray[np.int64]]:
    pairs = [(text, index) for index, name in enumerate(classes) for text in texts.get(name, ())[:most]]
    return [text for text, _ in pairs], np.array([index for _, index in pairs])


def _cache_file(encoder: Encoder, settings: FittedJudge, texts: list[str], truth: NDArray[np.int64]) -> Path:
    """Its name holds all that the fit depends on. A few embeddings stand for the encoder's weights."""
    signature = (encoder(texts[:2], settings.tokens) > 0).tolist()
    digest = hashlib.sha256(json.dumps([settings.model_dump(), signature, texts, truth.tolist()]).encode())
    digest.update(Path(__file__).read_bytes())
    return home() / "judges" / f"{digest.hexdigest()[:24]}.safetensors"


def _regress(rows: Matrix, truth: NDArray[np.int64]) -> dict[str, Matrix]:
    """The penalty is chosen by the log loss on held-out folds, which calibrates the confidences."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    counts = np.bincount(truth)
    # The penalties suit rows whose spread is 1, and some encoders put all texts close together.
    centre = rows.mean(0)
    spread = np.linalg.norm(rows - centre, axis=1).mean() or 1.0
    rows = (rows - centre) / spread
    models = [
        LogisticRegression(C=each, class_weight="balanced", max_iter=500) for each in _INVERSE_PENALTIES
    ]
    folds = int(min(_FOLDS, counts.min()))
    held_out = [cross_val_predict(model, rows, truth, cv=folds, method="predict_proba") for model in models]
    losses = [-np.log(each[np.arange(len(truth)), truth]) @ (1 / counts[truth]) for each in held_out]
    best = int(np.argmin(losses))
    model = models[best].fit(rows, truth)
    weights, bias = model.coef_.T / spread, model.intercept_
    if len(counts) == 2:  # scikit-learn then gives the second class's logit alone.
        weights, bias = np.hstack([0 * weights, weights]), np.hstack([0 * bias, bias])
    return {
        "weights": np.ascontiguousarray(weights),
        "bias": bias - centre @ weights,
        "accuracy": np.array([_accuracy(held_out[best], truth)]),
    }


def _accuracy(confidences: Matrix, truth: NDArray[np.int64]) -> float:
    """Classes weigh alike, so that always naming the largest one earns nothing."""
    right = confidences.argmax(1) == truth
    return float(np.mean([right[truth == index].mean() for index in np.unique(truth)]))


def _note(attribute: str, judge: str, accuracy: float, basis: str, classes: int) -> str:
    chance = 1 / classes
    note = f"The judge of {attribute}, {judge}, is {accuracy:.0%} accurate {basis}; chance is {chance:.0%}."
    weak = accuracy < chance + (1 - chance) / 3
    return note + " That is too weak to trust: give more texts, or another `judge`." * weak

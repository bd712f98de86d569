"""A language with three attributes, in which every probability is exact.

A text draws one of two classes for each attribute, and then each word by itself. A word is either a common
filler or a rarer marker of one attribute, which nearly always agrees with the class. So the more often an
attribute is marked, the sooner a decode settles it.

Shape suffixes: N texts, L positions, V words, A attributes, Z combinations of classes.
"""

from itertools import product

import numpy as np
from scipy.special import logsumexp, softmax

LENGTH, BLOCK = 16, 8
RATES = {"early": (0.4, 0.4), "gradual": (0.15, 0.15), "late": (0.0, 0.35)}
"""The chance that a word marks the attribute, in the first block and in the second."""
CLASSES = ("on", "off")
AGREEMENT, STRAY = 0.98, 0.002
"""The chance that a marker agrees with the class, and that a word is drawn from all words alike."""
_FILLERS, _MARKERS = 2, 8

WORDS = (
    [f"filler{number}" for number in range(_FILLERS)]
    + [
        f"{attribute}_{label}{number}"
        for attribute in RATES
        for label in CLASSES
        for number in range(_MARKERS)
    ]
    + ["<start>", "<end>"]
)
"""The last two occur only as strays. They are here so that whatever a model writes has a probability."""
SIGNS_AV = np.array(
    [[word.startswith(f"{name}_on") - word.startswith(f"{name}_off") for word in WORDS] for name in RATES]
)
"""1 for a marker of `on`, -1 for one of `off`, and 0 for any other word."""
CLASSES_ZA = np.array(list(product((1, -1), repeat=len(RATES))))


def _word_probabilities(classes_A: np.ndarray) -> np.ndarray:
    rates_LA = np.repeat(np.array(list(RATES.values())).T, BLOCK, axis=0)
    agrees_AV = SIGNS_AV * classes_A[:, None]
    markers_AV = ((agrees_AV > 0) * AGREEMENT + (agrees_AV < 0) * (1 - AGREEMENT)) / _MARKERS
    fillers_LV = np.outer(1 - rates_LA.sum(1), np.arange(len(WORDS)) < _FILLERS) / _FILLERS
    return (1 - STRAY) * (rates_LA @ markers_AV + fillers_LV) + STRAY / len(WORDS)


PROBABILITIES_ZLV = np.stack([_word_probabilities(classes_A) for classes_A in CLASSES_ZA])


def draw(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Texts [N, L], and each one's index into `CLASSES_ZA`."""
    classes_N = rng.integers(len(CLASSES_ZA), size=count)
    below_NLV = PROBABILITIES_ZLV[classes_N].cumsum(2)[..., :-1] < rng.random((count, LENGTH, 1))
    return below_NLV.sum(2), classes_N


def log_probability(words_NL: np.ndarray) -> np.ndarray:
    return logsumexp(_log_joint(words_NL, True), axis=0)


def confidence(words_NL: np.ndarray, visible_NL: np.ndarray | bool = True) -> np.ndarray:
    """[N, A]: the probability that each attribute is `on`, given the visible words."""
    return _posterior(words_NL, visible_NL) @ (CLASSES_ZA > 0)


def predictions(words_NL: np.ndarray, visible_NL: np.ndarray) -> np.ndarray:
    """[N, L, V]: what a perfect model predicts at the masked positions."""
    return np.tensordot(_posterior(words_NL, visible_NL), PROBABILITIES_ZLV, 1)


def random_steps(rng: np.random.Generator, count: int) -> np.ndarray:
    """[N, L]: the step that writes each position, block by block and at random within a block."""
    return (rng.random((count, LENGTH)) + np.arange(LENGTH) // BLOCK).argsort(1).argsort(1)


def formation(words_NL: np.ndarray, steps_NL: np.ndarray) -> np.ndarray:
    """[A, steps]: the share of each attribute that each step settles, in these decodes.

    The confidence is a martingale, so its final variance is the sum of the steps' mean squared changes.
    """
    path = np.stack([confidence(words_NL, steps_NL < step) for step in range(LENGTH + 1)])
    changes = np.square(np.diff(path, axis=0)).mean(1).T
    return changes / changes.sum(1, keepdims=True)


def _log_joint(words_NL: np.ndarray, visible_NL: np.ndarray | bool) -> np.ndarray:
    each_ZNL = np.log(PROBABILITIES_ZLV)[:, np.arange(LENGTH), words_NL]
    return (each_ZNL * visible_NL).sum(2) - np.log(len(CLASSES_ZA))


def _posterior(words_NL: np.ndarray, visible_NL: np.ndarray | bool) -> np.ndarray:
    return softmax(_log_joint(words_NL, visible_NL).T, axis=1)

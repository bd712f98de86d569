"""The names of the scores, and the figures that only a whole set of outputs has."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import fmean

from maskfront.tasks import Scored

# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+(?:'\w+)?|\S")


def confidence_key(attribute: str, name: str) -> str:
    return f"confidence.{attribute}.{name}"


def control_key(attribute: str) -> str:
    """Only an attribute that is steered has this score: the confidence in its target."""
    return f"control.{attribute}"


def perplexity(outputs: Sequence[Scored], score: str) -> float:
    """The geometric mean over the texts, which one wild text cannot dominate."""
    return math.exp(_mean(outputs, score))


def diversity(texts: Iterable[str]) -> float:
    """The share of distinct bigrams among those of all the texts together."""
    bigrams = [pair for text in texts for pair in pairwise(_WORD.findall(text.casefold()))]
    return len(set(bigrams)) / len(bigrams) if bigrams else 0.0


def interference(outputs: Sequence[Scored], baseline: Sequence[Scored]) -> float:
    """How much mean confidence has moved between the classes of an attribute that is not steered.

    Means are compared, and not texts one by one: two samples of a single recipe differ widely by chance.
    """
    scores = outputs[0].scores
    moved: dict[str, float] = defaultdict(float)
    for key in scores:
        kind, _, rest = key.partition(".")
        attribute = rest.partition(".")[0]
        if kind == "confidence" and control_key(attribute) not in scores:
            moved[attribute] += abs(_mean(outputs, key) - _mean(baseline, key)) / 2
    return fmean(moved.values()) if moved else 0.0


def _mean(outputs: Sequence[Scored], score: str) -> float:
    return fmean(output.scores[score] for output in outputs)

"""Scores new and stored outputs with one scorer, and tests one set against another."""

import asyncio
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from statistics import fmean
from typing import NamedTuple

from maskfront import statistics
from maskfront.records.front import Point
from maskfront.registry.held_out import HeldOut
from maskfront.tasks import Item, Score
from maskfront.tasks.checks import check_scorer, checked_scores
from maskfront.verify.protocol import Protocol, Texts
from maskfront.verify.report import Difference, Verdict

Qualities = Mapping[str, float]
"""By item, the mean over its seeds."""


class _Key(NamedTuple):
    item: str
    text: str
    reference: str | None
    """None for the item's own."""


class Grader:
    """An item's text is scored once, so that equal outputs get equal scores even from a judge."""

    def __init__(self, protocol: Protocol) -> None:
        self._protocol, self._scorer = protocol, protocol.task.scorer()
        self._known: dict[_Key, float] = {}

    def check(self) -> None:
        """Refuse a scorer that has broken since the sweep, as it would pass anything."""

        async def score(items: Sequence[Item], outputs: Sequence[str]) -> list[Score]:
            return await asyncio.to_thread(self._score, items, outputs)

        items = list(self._protocol.items.values())
        for note in asyncio.run(check_scorer(self._protocol.task, items, score)):
            warnings.warn(note, stacklevel=2)

    def qualities(self, texts: Texts, baseline: Texts) -> Qualities:
        """`baseline` has the references of a task that compares outputs with the baseline's."""
        keys = {
            id_: [self._key(id_, repeat, text, baseline) for repeat, text in enumerate(own)]
            for id_, own in texts.items()
        }
        new = [key for key in dict.fromkeys(chain(*keys.values())) if key not in self._known]
        if new:
            scores = self._score([self._item(key) for key in new], [key.text for key in new])
            self._known.update(zip(new, (score["quality"] for score in scores), strict=True))
        return {id_: fmean(self._known[key] for key in own) for id_, own in keys.items()}

    def count_rescored(self, outputs: Sequence[HeldOut], baseline: Texts) -> int:
        """How many stored outputs, which `qualities` has seen, now get another score than they did."""
        now = (self._known[self._key(one.item, one.repeat, one.text, baseline)] for one in outputs)
        return sum(abs(quality - one.quality) > 1e-6 for quality, one in zip(now, outputs, strict=True))

    def _key(self, id_: str, repeat: int, text: str, baseline: Texts) -> _Key:
        if not self._protocol.task.compares_with_baseline:
            return _Key(id_, text, None)
        references = baseline[id_]  # A greedy baseline has one for all the repeats.
        return _Key(id_, text, references[repeat % len(references)])

    def _item(self, key: _Key) -> Item:
        item = self._protocol.items[key.item]
        return item if key.reference is None else replace(item, reference=key.reference)

    def _score(self, items: Sequence[Item], outputs: Sequence[str]) -> list[Score]:
        return checked_scores(self._protocol.task, self._scorer, items, outputs)


def paired(candidate: Qualities, reference: Qualities, margin: float) -> Difference:
    """On the items of `reference`, which are fewer for a point whose test ended early."""
    test = statistics.compare([candidate[id_] for id_ in reference], list(reference.values()), margin)
    return Difference(
        difference=test.difference,
        interval=(test.interval.low, test.interval.high),
        verdict=_verdict(test.non_inferior, test.worse),
        wins=test.wins,
        losses=test.losses,
        items_to_settle=test.items_to_settle,
    )


def unpaired(candidate: Qualities, stored: Point, margin: float) -> Difference:
    """From the ends of two 95% intervals, so that a claim errs at most 5% of the time however items pair."""
    scores = list(candidate.values())
    now, (stored_low, stored_high) = statistics.mean_interval(scores), stored.quality_interval
    interval = now.low - stored_high, now.high - stored_low
    return Difference(
        difference=fmean(scores) - stored.quality,
        interval=interval,
        verdict=_verdict(interval[0] > -margin, interval[1] < -margin),
        paired=False,
    )


def _verdict(is_within: bool, is_beyond: bool) -> Verdict:
    return "confirmed" if is_within else "worse" if is_beyond else "inconclusive"

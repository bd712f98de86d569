"""The items on which the winner and the baseline score differently."""

import itertools
import json
from dataclasses import dataclass

from maskfront.records.folder import SweepFolder
from maskfront.records.front import Front, Point
from maskfront.records.rows import Output, Split

MOST_SHOWN = 12


@dataclass(frozen=True)
class Case:
    prompt: str
    reference: str | None
    baseline: Output
    rival: Output

    @property
    def gain(self) -> float:
        return self.rival.scores["quality"] - self.baseline.scores["quality"]


@dataclass(frozen=True)
class Disagreements:
    rival: Point
    compared: int
    wins: int
    losses: int
    reworded: int
    """Outputs whose text differs and whose score does not."""
    shown: list[Case]


def disagreements(folder: SweepFolder, front: Front) -> Disagreements | None:
    if (rival := nearest_rival(front)) is None:
        return None
    cases = paired_outputs(folder, front, rival)
    by_size = sorted(cases, key=lambda case: -abs(case.gain))
    losses, wins = [case for case in by_size if case.gain < 0], [case for case in by_size if case.gain > 0]
    in_turn = [case for pair in itertools.zip_longest(losses, wins) for case in pair if case]
    reworded = sum(not case.gain and case.baseline.text != case.rival.text for case in cases)
    return Disagreements(rival, len(cases), len(wins), len(losses), reworded, in_turn[:MOST_SHOWN])


def paired_outputs(folder: SweepFolder, front: Front, rival: Point) -> list[Case]:
    """The outputs on which the front was judged, each beside the baseline's."""
    split: Split = "holdout" if front.holdout else "search"
    items = {item: row for item, row in folder.items().items() if row["split"] == split}
    before = {(output.item, output.repeat): output for output in folder.outputs(front.baseline.trial, split)}
    return [
        Case(items[output.item]["prompt"], _reference(items[output.item]["reference"]), old, output)
        for output in folder.outputs(rival.trial, split)
        if output.item in items and (old := before.get((output.item, output.repeat)))
    ]


def nearest_rival(front: Front) -> Point | None:
    """The winner. If that is the baseline, the best of the faster recipes shows what speed would cost."""
    if front.recommended.trial != front.baseline.trial:
        return front.recommended
    others = [point for point in front.front if point.trial != front.baseline.trial]
    return max(others, key=lambda point: (point.speedup > 1, point.quality), default=None)


def _reference(stored: str) -> str | None:
    reference = json.loads(stored)
    if reference is None or isinstance(reference, str):
        return reference
    return json.dumps(reference, ensure_ascii=False)

"""One search, with the product's study, front and race, in which decoding is a look into the table."""

from dataclasses import dataclass, replace

import moocore
import numpy as np

from benchmarks.racing.index import Index
from benchmarks.racing.table import Table
from maskfront.evaluation.archive import ParetoArchive
from maskfront.evaluation.racing import Race, rungs
from maskfront.records.rows import Trial
from maskfront.search.samplers import SpaceSampler
from maskfront.search.study import RecipeStudy


@dataclass(frozen=True)
class Course:
    """After each trial of a search: the items decoded so far, and what its finalists are worth held out."""

    starts: int
    """How many trials are the baseline and the methods at their defaults."""
    items: np.ndarray
    volumes: np.ndarray
    speedup: float
    """Of the fastest last finalist that is within the margin on the held-out items."""
    stopped: int
    wrongly_stopped: int
    """Over all search items they would have led every rival by more than the tolerance."""

    def items_to_reach(self, volume: float) -> float:
        reached = np.flatnonzero(self.volumes >= volume)
        return self.items[reached[0]] if len(reached) else np.inf

    def volume_after(self, items: float) -> float:
        return self.volumes[np.searchsorted(self.items, items, "right") - 1]


class Replay:
    def __init__(self, table: Table) -> None:
        self._table, self._plan, self._index = table, table.plan, Index(table)

    def search(self, seed: int, trials: int, sampler: str, raced: bool) -> Course:
        """The seed shuffles the items, of which the first half is searched and the second held out.

        As with one worker, two trials overlap: each is proposed and raced without the one before it.
        """
        table, plan, spec = self._table, self._plan, self._plan.spec
        racing = spec.race_within(plan.margin) if raced else None
        searched, held = table.divided(seed)
        losses = np.stack([1 - table.quality[:, searched], table.seconds[:, searched]], 1)
        held_out = np.stack([-table.quality[:, held].mean(1), table.seconds[:, held].mean(1)], 1)
        held_out[:, 1] /= held_out[0, 1]
        info, front = plan.model.info, ParetoArchive(plan)
        study = RecipeStudy(spec, plan.space, info, SpaceSampler(sampler, plan.space, info, seed))
        done, items, volumes, wrongly, finalists = {}, [], [], 0, []
        starts = table.starts

        def conclude(trial):
            study.tell(trial)
            front.add(trial)
            finalists[:] = (
                [one.trial for one in front.finalists()] if trial.status == "complete" else finalists
            )
            # The reference point is no quality at the baseline's latency.
            volumes.append(moocore.hypervolume(held_out[finalists], ref=[0, 1]))

        before = None
        while len(done) < trials:
            row = len(done) if len(done) < starts else self._index.proposed(study, done)
            trial, taken = Trial(row, table.recipes[row].key, "search", "complete"), len(searched)
            study.start(trial)
            if racing and finalists:
                race = Race(racing, spec.objectives, {one: losses[one] for one in finalists})
                for size in list(rungs(racing.first, taken))[:-1]:
                    if (winner := race.winner(losses[row, :, :size])) is not None:
                        trial, taken = replace(trial, status="stopped", stopped_by=winner), size
                        bars = losses[finalists].mean(-1) * [1, 1 - racing.cost] - [racing.quality, 0]
                        wrongly += (losses[row].mean(-1) < bars).any(1).all()
                        break
            error, seconds = losses[row, :, :taken].mean(-1)
            trial.figures, done[row] = {"quality": 1 - error, "latency_est_s": seconds}, trial
            items.append(taken)
            if before:
                conclude(before)
            before = trial
        conclude(before)
        close = [row for row in (0, *finalists) if held_out[row, 0] <= held_out[0, 0] + plan.margin]
        speedup = 1 / held_out[close, 1].min()
        stopped = sum(trial.status == "stopped" for trial in done.values())
        return Course(starts, np.cumsum(items), np.array(volumes), speedup, stopped, wrongly)

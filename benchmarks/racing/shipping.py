"""Searches for the cheapest recipe within the margin, replayed on a table: `aim: ship`, and two rivals."""

import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np
import optuna

from benchmarks.racing.index import Index
from benchmarks.racing.table import Table
from maskfront.evaluation.ladder import ladder
from maskfront.evaluation.racing import rungs
from maskfront.evaluation.screen import Screen
from maskfront.records.rows import Trial
from maskfront.search.edge import EdgeSampler
from maskfront.search.study import RecipeStudy
from maskfront.search.tune.searcher import SECOND_CHANCES_FROM
from maskfront.statistics.sequential import finding_at, looks

_AT_ONCE = 3
"""The trials that overlap, as with two workers."""
_RIVALS_FINALISTS = 3


@dataclass
class Outcome:
    finalists: list[int]
    items: int
    trials: int
    estimates: list = field(default_factory=list)


class Shipping:
    """One seed's division of a table's items."""

    def __init__(self, table: Table, index: Index, seed: int, division=None) -> None:
        self._table, self._index, self._seed, self._plan = table, index, seed, table.plan
        searched, self._held = division or table.divided(seed)
        self._losses = np.stack([1 - table.quality[:, searched], table.seconds[:, searched]], 1)
        self._items = len(searched)

    def speed_within_margin(self, finalists) -> float:
        """Of the fastest finalist whose mean on the held-out items is within the margin."""
        return best_speed(self._table, [0, *finalists], self._held)

    def confirmed(self, finalists) -> tuple[int, int]:
        """The fastest finalist that the held-out items confirm, and the items that its tests decode."""
        quality, winner, decoded = self._table.quality[:, self._held], 0, 0
        for place, row in enumerate(finalists):
            for size in looks(len(self._held)):
                scores = quality[row, :size], quality[0, :size]
                if finding := finding_at(*scores, self._plan.margin, len(self._held)):
                    break
            decoded += size
            if finding.verdict != "confirmed":
                return winner, decoded + (len(finalists) - place - 1) * looks(len(self._held))[0]
            winner = min(winner, row, key=lambda row: self._table.seconds[row].mean())
        return winner, decoded

    def ship(self, budget: int, first=(), earlier=(), samples=True) -> Outcome:
        """The product's screen, sampler, study and ladder, with the running trials taking steps in turn.

        Without `samples`, the recipes come in the table's own random order, which is far quicker.
        """
        plan, table, total = self._plan, self._table, self._items
        spec = plan.spec.model_copy(update={"aim": "ship"})
        screen = Screen(plan.margin, len(self._held), seeks_quality=False)
        screen.set_baseline(0, self._losses[0])
        sampler = EdgeSampler(screen, plan.space, plan.model.info, self._seed, earlier)
        study = RecipeStudy(spec, plan.space, plan.model.info, sampler)
        risk, starts = spec.racing_settings.risk, dict.fromkeys((0, *first, *range(table.starts)))
        waiting, running, taken = deque(starts if samples else range(len(table.recipes))), deque(), {}
        least = spec.racing_settings.first

        while True:
            ended = sum(taken.values()) - sum(taken[trial.trial] for trial, _ in running)
            left = (
                budget
                - ended
                - sum(total if taken[trial.trial] or not trial.trial else least for trial, _ in running)
            )
            if len(running) < _AT_ONCE and left >= total:
                may_add, busy = len(taken) < len(table.recipes), {trial.trial for trial, _ in running}
                is_late = ended >= SECOND_CHANCES_FROM * budget or not may_add
                chances = screen.second_chances(risk, is_last=not may_add) if is_late else ()
                row = next((row for row in chances if row not in busy), None)
                if row is None and may_add:
                    row = waiting.popleft() if waiting else self._index.proposed(study, taken)
                if row is not None:
                    trial, done = Trial(row, table.recipes[row].key, "search"), taken.setdefault(row, 0)
                    if samples:
                        study.start(trial)
                    sizes = rungs(least if row else total, total)
                    running.append((trial, iter([size for size in sizes if size > done])))
                    continue
            if not running:
                estimates = [(table.recipes[row].as_dict(), seen) for row, seen in screen.estimates.items()]
                finalists = ladder(screen, screen.contenders - {0}, spec.finalists)
                return Outcome(finalists, sum(taken.values()), len(taken), estimates)
            trial, sizes = running.popleft()
            fits = taken[trial.trial] or left >= total - least
            taken[trial.trial] = size = next(sizes)
            losses = self._losses[trial.trial, :, :size]
            if size < total and fits and not screen.drop(losses, risk, trial.trial in first):
                running.append((trial, sizes))
                continue
            screen.add(trial.trial, losses, may_win=size == total)
            trial.status = "complete" if size == total else "stopped"
            trial.figures = {"quality": 1 - losses[0].mean(), "latency_est_s": losses[1].mean()}
            study.tell(trial)

    def constrained_tpe(self, budget: int, items: int) -> Outcome:
        """Optuna's TPE on the cost, with the margin as its constraint. Each trial runs `items`."""
        plan, table, items = self._plan, self._table, min(items, self._items)
        sampler = optuna.samplers.TPESampler(seed=self._seed, multivariate=True, group=True)
        study, seen = _OneObjective(plan, sampler), {}
        while len(seen) < min(budget // items, len(table.recipes)):
            row = len(seen) if len(seen) < table.starts else self._index.proposed(study, seen)
            seen[row] = self._beside_baseline(row, items)
            study.tell(table.recipes[row], *seen[row])
        return Outcome(self._finalists(seen), items * len(seen), len(seen))

    def halving(self, budget: int, first: int) -> Outcome:
        """The defaults and random recipes. The best third of each rung runs three times the items."""
        sizes = [first * 3**rung for rung in range(math.ceil(math.log(self._items / first, 3)))]
        sizes, table = [*sizes, self._items], self._table

        def widths(count):
            return [max(_RIVALS_FINALISTS, count // 3**rung) for rung in range(len(sizes))]

        def cost(count):
            return self._items + int(np.dot(widths(count), np.diff([0, *sizes])))

        count = max((count for count in range(len(table.recipes)) if cost(count) <= budget), default=3)
        drawn = np.random.default_rng(self._seed).permutation(range(table.starts, len(table.recipes)))
        rows = [*range(1, table.starts), *drawn.tolist()]
        for size, width in zip(sizes, widths(count), strict=True):
            seen = {row: self._beside_baseline(row, size) for row in rows[:width]}
            rows = self._ranked(seen)
        return Outcome(self._finalists(seen), cost(count), count)

    def _beside_baseline(self, row, items):
        """Its cost, and by how much it breaks the margin."""
        (loss, cost), (usual, _) = self._losses[row, :, :items].mean(1), self._losses[0, :, :items].mean(1)
        return cost, loss - usual - self._plan.margin

    def _finalists(self, seen):
        """The best few, the safest first."""
        return sorted(self._ranked(seen)[:_RIVALS_FINALISTS], key=lambda row: (seen[row][1], -seen[row][0]))

    def _ranked(self, seen):
        return sorted(seen, key=lambda row: (max(0, seen[row][1]), seen[row][0]))


def best_speed(table: Table, rows, items=slice(None)) -> float:
    """The speed-up of the fastest of these recipes that is within the margin on these items."""
    quality, seconds = table.quality[:, items].mean(1), table.seconds[:, items].mean(1)
    return max(seconds[0] / seconds[row] for row in rows if quality[0] - quality[row] <= table.plan.margin)


class _OneObjective(RecipeStudy):
    """The product's study, but with the cost as its only objective."""

    def __init__(self, plan, sampler):
        spec = plan.spec.model_copy(update={"objectives": ("latency",)})
        super().__init__(spec, plan.space, plan.model.info, sampler)
        self._number = 0

    def tell(self, recipe, cost, excess):
        trial = Trial(self._number, recipe.key, "search", "complete", figures={"latency_est_s": cost})
        self._number += 1
        self.start(trial)
        if trial.trial in self._running:
            self._running[trial.trial].set_constraint("margin", excess)
        super().tell(trial)

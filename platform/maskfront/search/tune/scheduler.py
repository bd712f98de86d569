"""Runs a search's trials against the front, and stops those that lose. It lives on the coordinator's loop."""

from contextlib import aclosing

from maskfront.engine.request import DecodeError
from maskfront.evaluation import metrics as figures
from maskfront.evaluation.archive import ParetoArchive
from maskfront.evaluation.evaluator import Evaluator
from maskfront.evaluation.racing import Race, first_look, looks, terms
from maskfront.records.rows import Output, Trial
from maskfront.statistics.scores import Floats


class Referee:
    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator, self._plan = evaluator, evaluator.plan
        self._terms = terms(self._plan.spec, self._plan.margin)
        self._front = ParetoArchive(self._plan, evaluator.trials)
        self._losses: dict[int, Floats] = {}

    async def evaluate(self, trial: Trial, crowd: int = 0) -> None:
        """The baseline runs in full, and so does a trial that starts before any other has finished."""
        if self._is_raced(trial) and (rivals := self._front.rivals()):
            try:
                await self._race(trial, rivals, crowd)
            except DecodeError as error:
                self._evaluator.fail(trial, str(error))
        else:
            await self._evaluator.evaluate(trial)
        self._front.add(trial)

    async def upholds(self, trial: Trial) -> bool:
        """Whether a stopped trial is still out, under the present spec and scores. It gets new figures."""
        assert trial.stopped_by is not None
        evaluator, rival = self._evaluator, self._evaluator.trials[trial.stopped_by]
        try:
            outputs = await evaluator.outputs(trial, "search", self._plan.items.search[: trial.stopped_at])
        except DecodeError as error:
            evaluator.fail(trial, str(error))
            return True
        await evaluator.record(trial, outputs, rival.trial)
        if not self._plan.admits(trial.recipe):
            return True
        may_lose = self._is_raced(trial) and self._front.may_stop(rival)
        return may_lose and (await self._against([rival])).winner(self._of(outputs)) is not None

    def _is_raced(self, trial: Trial) -> bool:
        return self._terms is not None and trial.recipe != self._plan.baseline.key

    async def _race(self, trial: Trial, rivals: list[Trial], crowd: int) -> None:
        assert self._terms
        cases, race = self._plan.items.search, await self._against(rivals)
        sizes = list(looks(first_look(self._terms, len(cases), crowd), len(cases)))
        async with aclosing(self._evaluator.prefixes(trial, "search", cases, sizes)) as prefixes:
            for size in sizes:
                outputs = await anext(prefixes)
                winner = race.winner(self._of(outputs)) if size < len(cases) else None
                if winner is not None:
                    break
        await self._evaluator.record(trial, outputs, winner)

    async def _against(self, rivals: list[Trial]) -> Race:
        assert self._terms
        losses = {}
        for rival in rivals:
            if (known := self._losses.get(rival.trial)) is None:
                known = self._of(await self._evaluator.outputs(rival, "search", self._plan.items.search))
            losses[rival.trial] = known
        self._losses = losses
        return Race(self._terms, self._plan.spec.objectives, losses)

    def _of(self, outputs: list[Output]) -> Floats:
        return figures.item_losses(outputs, self._plan.spec.objectives, *self._evaluator.prices)


async def review(evaluator: Evaluator) -> None:
    """Take in a new scorer, price, objective or space. Nothing that is stored is decoded again."""
    for trial in evaluator.trials:
        if trial.status == "complete":
            await evaluator.evaluate(trial)
    referee, stopped = Referee(evaluator), [one for one in evaluator.trials if one.status == "stopped"]
    evaluator.reprieved = [trial for trial in stopped if not await referee.upholds(trial)]

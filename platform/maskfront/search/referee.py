"""Runs a search's trials against the front, and stops those that lose. It lives on the coordinator's loop."""

from contextlib import aclosing

from maskfront.engine.request import DecodeError
from maskfront.records.rows import Output, Trial
from maskfront.search import figures
from maskfront.search.contenders import Contenders
from maskfront.search.coordinator import Coordinator
from maskfront.search.racing import Race, looks
from maskfront.statistics.scores import Floats


class Referee:
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator, self._plan, self._spec = coordinator, coordinator.plan, coordinator.plan.spec
        self._front = Contenders(self._plan, coordinator.trials)
        self._losses: dict[int, Floats] = {}

    async def evaluate(self, trial: Trial, fewest: int = 1) -> None:
        """The baseline runs in full, and so does a trial that starts before any other has finished.

        `fewest` items at a time keep the pool busy.
        """
        is_raced = self._spec.race and trial.recipe != self._plan.baseline.key
        if is_raced and (rivals := self._front.rivals()):
            try:
                await self._race(trial, rivals, fewest)
            except DecodeError as error:
                self._coordinator.fail(trial, str(error))
        else:
            await self._coordinator.evaluate(trial)
        self._front.add(trial)

    async def reconsider(self, trial: Trial) -> None:
        """A stopped trial runs on unless it still loses, under the present spec and scores."""
        assert trial.stopped_by is not None
        coordinator, rival = self._coordinator, self._coordinator.trials[trial.stopped_by]
        outputs = await coordinator.outputs(trial, "search", self._plan.items.search[: trial.stopped_at])
        may_stop = self._spec.race and trial.recipe != self._plan.baseline.key and self._front.may_stop(rival)
        still_loses = may_stop and (await self._against([rival])).winner(self._of(outputs)) is not None
        if still_loses or not self._plan.admits(trial.recipe):
            await coordinator.record(trial, outputs, rival.trial)
        else:
            coordinator.reopen(trial)

    async def _race(self, trial: Trial, rivals: list[Trial], fewest: int) -> None:
        assert self._spec.race
        cases, race = self._plan.items.search, await self._against(rivals)
        sizes = list(looks(max(fewest, self._spec.race.first), len(cases)))
        async with aclosing(self._coordinator.prefixes(trial, "search", cases, sizes)) as prefixes:
            for size in sizes:
                outputs = await anext(prefixes)
                winner = race.winner(self._of(outputs)) if size < len(cases) else None
                if winner is not None:
                    break
        await self._coordinator.record(trial, outputs, winner)

    async def _against(self, rivals: list[Trial]) -> Race:
        assert self._spec.race
        losses = {}
        for rival in rivals:
            if (known := self._losses.get(rival.trial)) is None:
                known = self._of(await self._coordinator.outputs(rival, "search", self._plan.items.search))
            losses[rival.trial] = known
        self._losses = losses
        return Race(self._spec.race, self._spec.objectives, losses)

    def _of(self, outputs: list[Output]) -> Floats:
        return figures.item_losses(outputs, self._spec.objectives, *self._coordinator.prices)


async def review(coordinator: Coordinator) -> None:
    """Take in a new scorer, price, objective or space. Nothing that is stored is decoded again."""
    for trial in coordinator.trials:
        if trial.status == "complete":
            await coordinator.evaluate(trial)
    referee = Referee(coordinator)
    for trial in coordinator.trials:
        if trial.status == "stopped":
            await referee.reconsider(trial)

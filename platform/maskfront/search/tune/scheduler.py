"""Tune schedulers that stop hopeless trials: racing for `aim: front`, and screening for the other aims."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler

from maskfront.evaluation.evaluator import Evaluator
from maskfront.evaluation.racing import Race
from maskfront.evaluation.screen import Drop, Screen
from maskfront.records.rows import Trial
from maskfront.runtime.loop import BackgroundLoop
from maskfront.search.tune.queue import Result
from maskfront.search.tune.stateless import Stateless
from maskfront.statistics.scores import Floats

if TYPE_CHECKING:
    from maskfront.config.spec import Racing


class StoppingScheduler(Stateless, FIFOScheduler, ABC):
    """Asks after each rung whether a trial is beaten, and stops it if so. Without `racing`, it stops none."""

    def __init__(self, evaluator: Evaluator, loop: BackgroundLoop, racing: "Racing | None") -> None:
        super().__init__()
        self._evaluator, self._loop, self._racing = evaluator, loop, racing

    def on_trial_result(self, tune_controller: Any, trial: TuneTrial, result: Result) -> str:
        with self._loop.catching():
            if not (self._racing and self._loop.run(self._stop_if_beaten(trial.trial_id, result))):
                return self.CONTINUE
        return self.STOP

    def choose_trial_to_run(self, tune_controller: Any) -> TuneTrial | None:
        """Look only at the live trials. Tune's own goes through every trial, twice, at each of its steps."""
        pending = (one for one in tune_controller.get_live_trials() if one.status == TuneTrial.PENDING)
        return next(pending, None)

    async def no_longer_beaten(self) -> list[Trial]:
        """The stopped trials that should run on, since the spec, the scores or the front have changed."""
        evaluator = self._evaluator
        return [
            trial
            for trial in evaluator.trials
            if trial.status == "stopped" and evaluator.archive.is_eligible(trial)
            if trial is evaluator.baseline or not (self._racing and await self._is_still_beaten(trial))
        ]

    @abstractmethod
    async def _stop_if_beaten(self, trial_id: str, result: Result) -> bool: ...

    @abstractmethod
    async def _is_still_beaten(self, trial: Trial) -> bool: ...


class ScreeningScheduler(StoppingScheduler):
    """Stops a trial that is no gain on the leader, or is outside the margin or a limit."""

    def __init__(self, evaluator: Evaluator, loop: BackgroundLoop, racing: "Racing | None") -> None:
        super().__init__(evaluator, loop, racing)
        self._favoured = {recipe.key for recipe in evaluator.plan.start.recipes}

    def second_chance(self, screen: Screen, is_last: bool) -> Trial | None:
        """The stopped trial of a screen that is most worth running on, if any is."""
        return self._loop.call(self._most_promising, screen, is_last)

    def _most_promising(self, screen: Screen, is_last: bool) -> Trial | None:
        numbers = screen.second_chances(self._racing.risk, is_last) if self._racing else ()
        stopped = (one for one in map(self._evaluator.trials.__getitem__, numbers) if one.status == "stopped")
        return next(filter(self._evaluator.archive.is_eligible, stopped), None)

    async def _stop_if_beaten(self, trial_id: str, result: Result) -> bool:
        trial = self._evaluator.trials[result["trial"]]
        screen = self._evaluator.screen_of(trial)
        earlier = screen.estimates.get(trial.trial) if screen else None
        if earlier and result["items"] <= earlier.items:  # It runs on from where it was stopped.
            return False
        if drop := await self._drop(trial, result["items"]):
            await self._evaluator.stop(trial, *drop)
        return drop is not None

    async def _is_still_beaten(self, trial: Trial) -> bool:
        return await self._drop(trial, trial.stopped_at) is not None

    async def _drop(self, trial: Trial, n_items: int | None) -> Drop | None:
        assert self._racing
        losses = await self._evaluator.item_losses(trial, n_items, self._evaluator.plan.spec.screened)
        screen = self._evaluator.screen_of(trial)
        return screen.drop(losses, self._racing.risk, trial.recipe in self._favoured) if screen else None


class RacingScheduler(StoppingScheduler):
    """Stops a trial that a point of the front has beaten. Its rivals are fixed at its first rung with any."""

    def __init__(self, evaluator: Evaluator, loop: BackgroundLoop, racing: "Racing | None") -> None:
        super().__init__(evaluator, loop, racing)
        self._races: dict[str, Race] = {}
        self._rival_losses: dict[int, Floats] = {}

    def on_trial_complete(self, tune_controller: Any, trial: TuneTrial, result: Result) -> None:
        self._races.pop(trial.trial_id, None)

    async def _is_still_beaten(self, trial: Trial) -> bool:
        evaluator = self._evaluator
        winner = evaluator.trials.get(trial.stopped_by)
        if not (winner and evaluator.archive.is_contender(winner)):
            return False
        race = await self._race_against([winner])
        return race.winner(await evaluator.item_losses(trial, trial.stopped_at)) is not None

    async def _stop_if_beaten(self, trial_id: str, result: Result) -> bool:
        evaluator = self._evaluator
        if trial_id not in self._races:
            rivals = evaluator.archive.rivals()
            if not rivals:
                return False
            self._races[trial_id] = await self._race_against(rivals)
        trial = evaluator.trials[result["trial"]]
        winner = self._races[trial_id].winner(await evaluator.item_losses(trial, result["items"]))
        if winner is not None:
            await evaluator.stop(trial, winner)
        return winner is not None

    async def _race_against(self, rivals: list[Trial]) -> Race:
        assert self._racing
        known, losses = self._rival_losses, {}
        for rival in rivals:
            is_known = rival.trial in known
            losses[rival.trial] = known[rival.trial] if is_known else await self._evaluator.item_losses(rival)
        self._rival_losses = losses
        return Race(self._racing, self._evaluator.plan.spec.objectives, losses)

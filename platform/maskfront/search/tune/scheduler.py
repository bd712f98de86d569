"""Racing as a Tune scheduler: it stops a trial once a point of the front has beaten it."""

from typing import TYPE_CHECKING, Any

from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler

from maskfront.evaluation.evaluator import Evaluator
from maskfront.evaluation.racing import Race
from maskfront.records.rows import Trial
from maskfront.runtime.loop import BackgroundLoop
from maskfront.search.tune.queue import Result
from maskfront.search.tune.stateless import Stateless
from maskfront.statistics.scores import Floats

if TYPE_CHECKING:
    from maskfront.config.spec import Racing


class RacingScheduler(Stateless, FIFOScheduler):
    """A trial's rivals are fixed at its first rung that finds any. Without `racing`, no trial is stopped."""

    def __init__(self, evaluator: Evaluator, loop: BackgroundLoop, racing: "Racing | None") -> None:
        super().__init__()
        self._evaluator, self._loop, self._racing = evaluator, loop, racing
        self._races: dict[str, Race] = {}
        self._rival_losses: dict[int, Floats] = {}

    def on_trial_result(self, tune_controller: Any, trial: TuneTrial, result: Result) -> str:
        with self._loop.catching():
            if not (self._racing and self._loop.run(self._stop_if_beaten(trial.trial_id, result))):
                return self.CONTINUE
        return self.STOP

    def on_trial_complete(self, tune_controller: Any, trial: TuneTrial, result: Result) -> None:
        self._races.pop(trial.trial_id, None)

    def choose_trial_to_run(self, tune_controller: Any) -> TuneTrial | None:
        """Look only at the live trials. Tune's own goes through every trial, twice, at each of its steps."""
        pending = (one for one in tune_controller.get_live_trials() if one.status == TuneTrial.PENDING)
        return next(pending, None)

    async def no_longer_beaten(self) -> list[Trial]:
        """The stopped trials that should run on, since the spec, the scores or the front have changed."""
        archive = self._evaluator.archive
        stopped = [one for one in self._evaluator.trials if one.status == "stopped"]
        return [one for one in stopped if archive.is_eligible(one) and not await self._is_still_beaten(one)]

    async def _is_still_beaten(self, trial: Trial) -> bool:
        evaluator = self._evaluator
        winner = evaluator.trials.get(trial.stopped_by)
        if trial is evaluator.baseline or not (
            self._racing and winner and evaluator.archive.may_stop(winner)
        ):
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

"""Screens the trials of one method against each other, for `aim: methods`."""

from maskfront.evaluation.screen import Drop, Screen
from maskfront.statistics.scores import Floats


class MethodScreen(Screen):
    """The baseline sets the margin, but leads only its own method.

    A method may never come within the margin. So until it has a leader, quality is all that it seeks.
    """

    @property
    def best(self) -> int | None:
        """The leader, or else the contender of the highest quality."""
        if self.leader is not None:
            return self.leader
        seen = self.estimates
        return min(self.contenders, key=lambda one: (seen[one].loss, seen[one].log_cost, one), default=None)

    @property
    def wants_quality(self) -> bool:
        return self.seeks_quality or self.leader is None

    def drop(self, losses: Floats, risk: float, is_favoured: bool = False) -> Drop | None:
        if not self._has_ended_a_trial:
            return None
        drop, best = super().drop(losses, risk, is_favoured), self.best
        if drop is None or drop.rival != self.baseline:
            return drop
        if self.leader is not None:
            return drop if self.leader == self.baseline else Drop(None, drop.cause)
        if best is not None and self.estimate(losses).least_loss(risk) > self.estimates[best].loss:
            return Drop(best, f"no better than trial {best}")
        return None

    @property
    def _has_ended_a_trial(self) -> bool:
        """Until it has, none is stopped, so that each method has a result."""
        return bool(self.contenders) or len(self._complete) > 1

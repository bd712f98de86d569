"""What `verify` found."""

from typing import Literal

import pydantic

Verdict = Literal["confirmed", "worse", "inconclusive"]


class Difference(pydantic.BaseModel):
    """Of two qualities on the held-out items."""

    difference: float
    interval: tuple[float, float]
    verdict: Verdict
    """At the margin, as in a sweep."""
    paired: bool = True
    """False against a version that stores no outputs. The interval is then much wider."""
    wins: int | None = None
    losses: int | None = None
    items_to_settle: int | None = None

    @property
    def is_a_loss(self) -> bool:
        """Significantly below zero, and not shown to be within the margin."""
        return self.interval[1] < 0 and self.verdict != "confirmed"


class Rerun(pydantic.BaseModel):
    """One recipe as it runs now, beside what is stored."""

    trial: int
    label: str
    quality: float
    stored_quality: float
    against_stored: Difference
    outputs_changed: float | None
    """The share of the outputs whose text differs from the stored one."""
    passes: float | None
    stored_passes: float | None


class Verification(pydantic.BaseModel):
    name: str
    confirmed: bool
    """The recipe is within the margin and, where the baseline ran too, the model passes its own test."""
    verdict: Verdict
    """The recipe's, against the baseline."""
    model_got_worse: bool | None
    """Judged by the baseline against its stored outputs, or by the recipe if only that ran.

    None for a task without answers, on which other outputs are not worse ones.
    """
    outputs_drifted: bool | None
    """The same test for a task without answers: the stored outputs are not kept. None for any other."""
    allow_new_outputs: bool
    """Whether such a drift passes."""
    model: str
    model_identity: str | None
    """None for an endpoint."""
    measured_identity: str
    endpoint: str | None
    task: str
    items: int
    margin: float
    recipe: Rerun
    baseline: Rerun | None
    """None if the endpoint runs one recipe. That is then tested against the baseline's stored outputs."""
    against_baseline: Difference | None
    """None if the recipe is the baseline."""

    @property
    def findings(self) -> list[str]:
        """A sentence on the recipe, one on the model, and the outcome."""
        outcome = "CONFIRMED" if self.confirmed else "NOT CONFIRMED"
        return [self._on_the_recipe(), self._on_the_model(), outcome]

    def _on_the_recipe(self) -> str:
        test = self.against_baseline
        if test is None:
            return "The recipe is the baseline, so only the model is tested."
        rival = "the baseline" if self.baseline else "the baseline as it was measured"
        margin, figures = f"{100 * self.margin:.3g} points", _in_points(test)
        if self.verdict == "confirmed":
            return f"The recipe still holds: it is within {margin} of {rival} ({figures})."
        if self.verdict == "worse":
            return f"The recipe no longer holds: it is over {margin} below {rival} ({figures}). Sweep again."
        settle = f" About {test.items_to_settle:,} items would settle it." if test.items_to_settle else ""
        return f"The recipe is not shown to be within {margin} of {rival} ({figures}).{settle}"

    def _on_the_model(self) -> str:
        rerun, what = self.baseline or self.recipe, "model" if self.baseline else "served model"
        test, by = rerun.against_stored, "baseline" if self.baseline else "recipe"
        figures = f"the {by} scores {rerun.quality:.3f}, and scored {rerun.stored_quality:.3f}"
        if rerun.outputs_changed == 0:
            return f"The {what} has not changed on these items: the {by} gives every stored output."
        if self.model_got_worse is None:
            return self._on_the_outputs(rerun, what, by)
        if self.model_got_worse:
            state = "got worse"
        elif test.interval[0] > 0:
            state = "got better"
        else:
            state = (
                "is within the margin of what it was"
                if test.verdict == "confirmed"
                else "is not shown to be worse"
            )
        return f"The {what} {state}: {figures} ({_in_points(test)})."

    def _on_the_outputs(self, rerun: Rerun, what: str, by: str) -> str:
        test = rerun.against_stored
        figures = (
            f"the {by}'s agreement with the stored baseline is {rerun.quality:.3f}, and was "
            f"{rerun.stored_quality:.3f} ({_in_points(test)})"
        )
        if not self.outputs_drifted:
            state = "keeps its outputs" if test.verdict == "confirmed" else "is not shown to have drifted"
            return f"The {what} {state}: {figures}."
        found = f"The {what} gives other outputs: {figures}. Without answers, nothing says if they are worse."
        if self.allow_new_outputs or not self.baseline:
            return found
        return f"{found} Once you have checked them in another way, add --allow-new-outputs."


def _in_points(test: Difference) -> str:
    low, high = (100 * end for end in test.interval)
    return f"{100 * test.difference:+.1f} points, interval {low:+.1f} to {high:+.1f}"

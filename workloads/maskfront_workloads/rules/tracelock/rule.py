"""One step of TRACELOCK: score a sliding window with the controller, and commit what it trusts."""

import numpy as np

from maskfront.methods import (
    MASKING,
    Canvas,
    Choice,
    FittedRule,
    Look,
    Move,
    Needs,
    Part,
    Range,
    Readout,
    parameter,
)

KIND = "tracelock"
LAYERS = 3
"""How many of the last states of the residual stream the controller reads."""
NEEDS = Needs(reach="everywhere", internals=True, blocks=False, part=KIND, paradigms=MASKING)
NORMED = {"last_state": "normed"}
"""In the config of a part whose last state has passed the final norm. Those of release 0.1.0 lack it."""


def reads_normed_state(part: Part | None) -> bool:
    return part is not None and NORMED.items() <= part.config.items()


class TraceLock(FittedRule):
    mechanisms = ("accepted",)

    theta: float = parameter(
        0.99, "the score that accepts a position", search=Range(0.5, 0.999, "logit"), ge=0
    )
    window: int = parameter(
        128,
        "positions in view, from the leftmost mask on",
        search=lambda chosen: Range(min(8, max(1, chosen["length"] // 2)), chosen["length"]),
        ge=1,
    )
    max_commits: int | None = parameter(
        4, "the most commits in a step; null for no limit", search=Choice(1, 2, 4, 8, 16, None), ge=1
    )

    @property
    def needs(self) -> Needs:
        return NEEDS

    def look(self, canvas: Canvas) -> Look:
        rows = np.arange(canvas.view.start, self._window_end(canvas))
        return Look(rows, hidden_layers=LAYERS, final_norm=reads_normed_state(canvas.part))

    def legacy_note(self, part: Part | None) -> str | None:
        if part is None or reads_normed_state(part):
            return None
        return (
            "this TRACELOCK controller reads the last hidden state before the final norm, as in release "
            "0.1.0, where its authors read it after. For the corrected form, run `maskfront fit tracelock`."
        )

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        from maskfront_workloads.rules.tracelock.network import margins

        assert canvas.part is not None, "the engine admits no request without its part"
        stop = self._window_end(canvas)
        read, margin = slice(canvas.view.start, stop), np.zeros(stop, np.float32)
        given = int(canvas.in_view[0]) - read.start
        margin[read] = margins(canvas.part, seen.hidden[:, read], seen.confidence[read], given)
        # Scores round to 1 where margins still differ, so the margins do the ranking.
        ranked = seen.ranked(canvas.masked[canvas.masked < stop], margin)
        scores = np.exp(-np.logaddexp(0, -margin[ranked], dtype=np.float64))
        accepted = ranked[scores >= self.theta][: self.max_commits]
        if not canvas.is_end(canvas.ids[canvas.generated]).any():
            accepted = accepted[~canvas.is_end(seen.token[accepted])]
        if not len(accepted):
            canvas.count("fallbacks")
            return Move(ranked[:1])
        canvas.count("accepted", len(accepted))
        return Move(accepted)

    def _window_end(self, canvas: Canvas) -> int:
        return min(int(canvas.masked[0]) + self.window, canvas.view.stop)

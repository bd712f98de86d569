"""LLaDA2.1's sampler: fill masks by a threshold, and replace visible tokens that the model now rejects."""

import numpy as np

from maskfront.methods import Canvas, Choice, Look, Move, Needs, Range, Readout, Rule, parameter


class Edit(Rule):
    tau: float = parameter(0.95, "the confidence that a mask must exceed", search=Range(0.4, 0.99), ge=0)
    tau_edit: float = parameter(
        0.9, "the confidence that a different token must exceed to replace one", search=Range(0, 0.95), ge=0
    )
    post_steps: int = parameter(
        16, "the most steps on a block that has no masks left", search=Choice(0, 1, 2, 4, 16), ge=0
    )
    per_step: int = parameter(1, "the fewest masks filled in a step", ge=1)

    mechanisms = ("edits", "capped_blocks")
    _post_steps_taken: int = 0
    _is_open: bool = False

    @property
    def needs(self) -> Needs:
        return Needs(paradigms=("block", "hybrid"), rewrites=True)

    @property
    def expected_mechanisms(self) -> tuple[str, ...]:
        return ("edits",) if self.tau_edit < 1 else ()

    def settled(self, canvas: Canvas) -> int:
        return int(canvas.block[0]) if self._is_open else canvas.end

    def look(self, canvas: Canvas) -> Look:
        return Look(canvas.block)

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        masked, visible = canvas.masked, canvas.visible_in(canvas.block)
        above = int((seen.confidence[masked] > self.tau).sum())
        filled = seen.ranked(masked)[: max(above, self.per_step)]
        is_rejected = (seen.token[visible] != canvas.ids[visible]) & (
            seen.confidence[visible] > self.tau_edit
        )
        edited = visible[is_rejected]

        self._post_steps_taken = 0 if len(masked) else self._post_steps_taken + 1
        is_stable = not (len(masked) or len(edited))
        is_capped = len(filled) == len(masked) and self._post_steps_taken >= self.post_steps and not is_stable
        self._is_open = not (is_stable or is_capped)
        canvas.count("edits", len(edited))
        canvas.count("capped_blocks", is_capped)
        return Move(np.concatenate([filled, edited]), hold=self._is_open)

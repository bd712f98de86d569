"""The one denoising loop. It owns blocks, stopping, and the guarantee that every decode ends."""

from collections.abc import Generator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from maskfront.engine.block_planner import BlockPlanner
from maskfront.engine.planner import Planner
from maskfront.engine.query import Query
from maskfront.engine.request import Decoded, DecodeError, Request, Work
from maskfront.engine.speculation import Guesser
from maskfront.methods import Canvas, Look, Move, Nudge, Readout
from maskfront.methods.canvas import BackboneView

PATIENCE = 8
"""After this many steps for each position, revoking and holding are ignored, so every step gains a token."""
_ONLY_MASKS = "the model keeps proposing the mask token; leave `ban_mask` on"

T = TypeVar("T")


class Decode:
    def __init__(self, backbone: BackboneView, request: Request) -> None:
        recipe = self.recipe = request.recipe.resolved(backbone.info)
        self.work = Work()
        self.canvas = canvas = Canvas(
            backbone,
            request.prompt_ids,
            recipe.length,
            recipe.block_on(backbone.info),
            request.seed,
            request.part,
            request.steering_part,
        )
        self._planner = (
            BlockPlanner(canvas, recipe, self.work, request.share_prefix)
            if backbone.info.has_exact_cache
            else Planner(canvas, recipe, self.work)
        )
        self.most_guesses = recipe.speculate
        """The engine may lower it at any time."""
        self._guesser = Guesser(canvas)
        self._most_steps = PATIENCE * len(canvas.generated)
        self._nudge: Nudge | None = None
        self._end_ids = frozenset(backbone.info.end_ids)
        self._commit_steps = np.full(len(canvas.ids), -1)

    def run(self) -> Generator[Query, Readout, Decoded]:
        canvas, recipe = self.canvas, self.recipe
        self._rule = rule = recipe.rule.begin(canvas)
        guidance = recipe.guidance.begin(canvas) if recipe.guidance else None
        steering = recipe.steering.begin(canvas) if recipe.steering else None
        self._pin()
        holding, rewrites = False, rule.needs.rewrites
        while (holding and rewrites) or not self._finished():
            while not (len(canvas.masked) or holding):
                canvas.open_block(canvas.block_end)
            if canvas.backbone.info.predicts_next and canvas.ids[canvas.view.start] == canvas.mask_id:
                yield from self._write_next_token()
                continue
            if canvas.step == 0 and recipe.cache != "none" and canvas.backbone.info.shifted:
                # Later steps feed the block alone, which lacks the row that predicts its first position.
                canvas.masked = canvas.masked[:1]
            self._planner.next_step()
            self._nudge = steering.nudge(canvas) if steering else None
            look = rule.look(canvas)
            seen = yield from self._ask(guidance.guide(canvas, look) if guidance else _plainly(look))
            decision = rule.step(canvas, seen)
            move = (yield from self._ask(decision)) if isinstance(decision, Generator) else decision
            holding = self._apply(move, seen, rewrites)
        return self._result()

    def settled(self) -> int:
        """The text before this position is complete and will not change."""
        canvas = self.canvas
        text = canvas.ids[canvas.start : canvas.end].tolist()
        if canvas.mask_id not in text and not self._rule.needs.rewrites:
            return canvas.end
        first_mask = canvas.start + text.index(canvas.mask_id) if canvas.mask_id in text else canvas.end
        return min(self._rule.settled(canvas), first_mask) if len(canvas.block) else first_mask

    def generated_ids(self) -> list[int]:
        """The generated positions as they stand, without those that only round the canvas up to a block."""
        return self.canvas.ids[self.canvas.generated[: self.recipe.length]].tolist()

    def release(self) -> None:
        """Free the caches at once, however long the caller keeps this object."""
        del self._planner, self._guesser

    def _write_next_token(self) -> Generator[Query, Readout, None]:
        """A block's first token comes from the causal pass that caches the text before it, unguided."""
        canvas = self.canvas
        first = np.array([canvas.view.start])
        self._planner.next_step()
        seen = yield self._planner.query(Look(first, causal=True))
        if canvas.steps >= self._most_steps and seen.token[first[0]] == canvas.mask_id:
            raise DecodeError(_ONLY_MASKS)
        canvas.write(first, seen.token[first])
        self._commit_steps[first] = canvas.steps
        canvas.steps += 1
        canvas.open_block(int(first[0]))

    def _ask(self, looks: Generator[Look, Readout, T]) -> Generator[Query, Readout, T]:
        try:
            look = next(looks)
            while True:
                look = looks.send((yield self._query(look)))
        except StopIteration as stop:
            return stop.value

    def _query(self, look: Look) -> Query:
        """If the look has to wait for the model, guesses run in the same call."""
        calls, query = self.work.calls, self._planner.query(self._steered(look))
        if self.most_guesses and self.work.calls > calls:
            canvases = self._guesser.canvases(self._planner.next_block_is_fed_alike)
            query.guesses = self._planner.guess(query, canvases, self.most_guesses)
        return query

    def _steered(self, look: Look) -> Look:
        if self._nudge is None:
            return look
        if look.nudge:
            raise DecodeError("this rule edits the residual stream itself, so it cannot be steered")
        return replace(look, nudge=self._nudge)

    def _pin(self) -> None:
        canvas = self.canvas
        if pins := {
            at: token for at, token in self._rule.pins(canvas).items() if canvas.start <= at < canvas.end
        }:
            canvas.write(np.array(list(pins)), np.array(list(pins.values())))
            canvas.open_block(canvas.start)

    def _apply(self, move: Move, seen: Readout, rewrites: bool) -> bool:
        """Carry out a move, and say whether the block is held open."""
        canvas = self.canvas
        if not isinstance(move, Move):
            raise DecodeError(f"the step of rule '{self._rule.name}' must return a Move")
        commit, revoke, hold = np.asarray(move.commit, np.int64), np.asarray(move.revoke, np.int64), move.hold
        overdue = canvas.steps >= self._most_steps
        if overdue:
            canvas.count("overdue_steps")
            revoke, hold = revoke[:0], False
        given = move.tokens
        gains = len(canvas.masks_in(commit)) if rewrites and overdue else len(commit)
        if not (gains or hold) and len(canvas.masked):
            canvas.count("fallbacks")
            commit, given = seen.ranked(canvas.masked)[:1], None
        self._check_positions(commit, revoke)
        tokens = seen.token[commit] if given is None else np.asarray(given, np.int64)
        self._check_tokens(commit, tokens, rewrites)
        if overdue and (tokens == canvas.mask_id).all() and len(tokens):
            raise DecodeError(_ONLY_MASKS)
        canvas.write(commit, tokens)
        self._commit_steps[commit] = canvas.steps
        if len(revoke):
            canvas.write(revoke, canvas.mask_id)
        if move.cut is not None:
            canvas.cut(move.cut)
        if self.recipe.speculate:
            self._guesser.observe(seen, len(commit))
        canvas.step += 1
        canvas.steps += 1
        if move.next_block is not None and canvas.view.start < move.next_block < canvas.end:
            canvas.open_block(move.next_block)
        return hold

    def _check_positions(self, commit: np.ndarray, revoke: np.ndarray) -> None:
        canvas, name = self.canvas, self._rule.name
        # At these sizes Python's reductions are several times quicker than NumPy's.
        touched = commit.ravel().tolist() + revoke.ravel().tolist()
        if touched and not canvas.start <= min(touched) <= max(touched) < canvas.end:
            raise DecodeError(f"rule '{name}' tried to change a position that is not generated")
        if touched and canvas.backbone.info.has_exact_cache and min(touched) < canvas.view.start:
            raise DecodeError(f"rule '{name}' tried to change a finished block, which this model has cached")

    def _check_tokens(self, commit: np.ndarray, tokens: np.ndarray, rewrites: bool) -> None:
        canvas, name = self.canvas, self._rule.name
        if (
            tokens.shape != commit.shape
            or max(tokens.ravel().tolist(), default=0) >= canvas.backbone.info.vocab_size
        ):
            raise DecodeError(f"rule '{name}' must give one token of the vocabulary for each commit")
        is_visible = (canvas.ids[commit] != canvas.mask_id) & (not rewrites)
        if np.count_nonzero(is_visible | (tokens < 0)):
            raise DecodeError(
                f"rule '{name}' committed a position that is visible, or that it did not look at"
            )

    def _finished(self) -> bool:
        canvas = self.canvas
        if not len(canvas.masked) and not len(canvas.masks_in(canvas.generated)):
            return True
        if not self.recipe.stop_at_eos or self._end_ids.isdisjoint(canvas.ids[canvas.start :].tolist()):
            return False
        return not self._end_ids.isdisjoint(canvas.ids[canvas.start : self.settled()].tolist())

    def _result(self) -> Decoded:
        canvas, length = self.canvas, self.recipe.length
        padding = next(iter(canvas.backbone.info.end_ids), canvas.mask_id)
        if len(masks := canvas.masks_in(canvas.generated)):
            canvas.write(masks, padding)
        ids = self.generated_ids() + [padding] * (length - len(canvas.generated))
        self.work.steps = canvas.steps
        return Decoded(
            ids=ids,
            text=canvas.backbone.description.decode(ids),
            work=self.work,
            commit_steps=self._commit_steps[canvas.start : canvas.start + length].tolist(),
            counts=dict(+canvas.counts),
            trace=self._rule.trace(canvas),
        )


def _plainly(look: Look) -> Generator[Look, Readout, Readout]:
    return (yield look)

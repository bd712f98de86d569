"""Rules that decode one token a step, lowest entropy first, and note what a fit needs on the way."""

from collections.abc import Generator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pydantic
from numpy.typing import NDArray

from maskfront.methods import MASKING, Canvas, Filter, Look, Move, Needs, Readout, Rule
from maskfront_workloads.rules.ordering import best_first
from maskfront_workloads.rules.tracelock.features import features, normalised
from maskfront_workloads.rules.tracelock.rule import KIND, LAYERS

_SAMPLED_POSITIONS = 256
_ORDER_FILTER = Filter(top_p=0.95)


class _Recorder(Rule):
    _notes: dict[str, list[NDArray[Any]]] = pydantic.PrivateAttr(default_factory=dict)

    def step(self, canvas: Canvas, seen: Readout) -> Generator[Look, Readout, Move]:
        for name, array in self.note(canvas, seen).items():
            self._notes.setdefault(name, []).append(array)
        # The same pass, read again: the controller's confidences are unfiltered, and the order is not.
        cut = yield replace(self.look(canvas), rows=canvas.masked, signals=("entropy",), filter=_ORDER_FILTER)
        first = best_first(canvas, cut, "entropy")[:1]
        return Move(first, tokens=cut.token[first])

    def note(self, canvas: Canvas, seen: Readout) -> Mapping[str, NDArray[Any]]:
        """What to keep of the state before this step's commit."""
        raise NotImplementedError

    def trace(self, canvas: Canvas) -> Mapping[str, NDArray[Any]]:
        return {name: np.stack(self._notes.pop(name)) for name in list(self._notes)}


class StateSampler(_Recorder):
    """Keeps normalised `states` and `differences` at a few random positions a step, to fit the encoders."""

    @property
    def needs(self) -> Needs:
        return Needs(reach="everywhere", internals=True, paradigms=MASKING)

    def look(self, canvas: Canvas) -> Look:
        return Look(canvas.masked, hidden_layers=LAYERS, final_norm=True)

    def note(self, canvas: Canvas, seen: Readout) -> Mapping[str, NDArray[Any]]:
        count = max(1, _SAMPLED_POSITIONS // canvas.length)
        positions = canvas.rng.integers(canvas.view.start, canvas.view.stop, size=count)
        states, differences = (view.half().cpu().numpy() for view in normalised(seen.hidden[:, positions]))
        return {"states": states, "differences": differences}


class Tracer(_Recorder):
    """Keeps the `features`, the `proposals` and which positions are `masked`, at a random set of steps.

    On a block model the features are the block's alone, padded in front. So each step also has a `span`: how
    many rows of features count, and the first and the stop of the generated positions among them.

    The request's part holds the encoders, so features are compressed before they leave the device.
    """

    kept_steps: int
    """How many. The first and the last are always among them."""
    _kept: set[int] = pydantic.PrivateAttr(default_factory=set)

    @property
    def needs(self) -> Needs:
        return Needs(reach="everywhere", internals=True, part=KIND, paradigms=MASKING)

    def start(self, canvas: Canvas) -> None:
        between = canvas.rng.permutation(np.arange(1, canvas.length - 1))[: max(0, self.kept_steps - 2)]
        self._kept = {0, *between.tolist(), canvas.length - 1}

    def look(self, canvas: Canvas) -> Look:
        if canvas.steps in self._kept:
            return Look(np.arange(canvas.view.start, canvas.view.stop), hidden_layers=LAYERS, final_norm=True)
        return Look(canvas.masked[:0])

    def note(self, canvas: Canvas, seen: Readout) -> Mapping[str, NDArray[Any]]:
        if canvas.steps not in self._kept:
            return {}
        assert canvas.part is not None, "the engine admits no request without its part"
        view, decided = canvas.view, canvas.in_view
        read = features(canvas.part, seen.hidden[:, view], seen.confidence[view]).half().cpu().numpy()
        spare = (canvas.block_size if canvas.backbone.info.has_exact_cache else len(read)) - len(read)
        return {
            "features": np.pad(read, ((spare, 0), (0, 0))),
            "span": np.array([len(read), decided[0] - canvas.start, decided[-1] + 1 - canvas.start]),
            "proposals": seen.token[canvas.generated],
            "masked": canvas.ids[canvas.generated] == canvas.mask_id,
        }

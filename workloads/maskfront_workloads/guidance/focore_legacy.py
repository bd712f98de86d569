"""FoCore as release 0.1.0 reconstructed it, which stored recipes still run.

It hides generated tokens only, and compares the two steps' top tokens after rescaling each list to sum to 1.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from maskfront.methods import Canvas, Floats, Look, Looks


class Top(NamedTuple):
    """The most probable tokens of each position, as [positions, k]."""

    ids: NDArray[np.int64]
    probabilities: Floats


def jensen_shannon(first: Top, second: Top) -> NDArray[np.float64]:
    """The divergence of each row in nats, with both sides rescaled to sum to 1.

    Disjoint supports give ln 2, and only a token on both sides lowers that, so no union is ever built.
    """
    rows, k = first.ids.shape
    offsets = np.arange(rows)[:, None] << 32
    _, in_first, in_second = np.intersect1d(
        first.ids + offsets, second.ids + offsets, assume_unique=True, return_indices=True
    )
    p, q = _rescaled(first).ravel()[in_first], _rescaled(second).ravel()[in_second]
    overlap = np.bincount(in_first // k, _x_log_x(p + q) - _x_log_x(p) - _x_log_x(q), minlength=rows)
    return np.clip(np.log(2) - overlap / 2, 0, np.log(2))


def _rescaled(top: Top) -> NDArray[np.float64]:
    return top.probabilities / top.probabilities.sum(1, np.float64, keepdims=True)


def _x_log_x(x: NDArray[np.float64]) -> NDArray[np.float64]:
    return x * np.log(np.where(x > 0, x, 1))


class LegacyFoCore:
    def __init__(self, omega: float, k: int, k_js: int, decay: float, freeze: bool) -> None:
        self.omega, self.k, self.k_js, self.decay, self.freeze = omega, k, k_js, decay, freeze
        self._before: Top | None = None

    def guide(self, canvas: Canvas, look: Look) -> Looks:
        if canvas.step == 0 and canvas.backbone.info.has_exact_cache:  # No earlier pass has shown this block.
            self._before = None
            canvas.shared.pop("instability", None)
        # Only what is read differs from the rule's look, so the two share one pass.
        plain = yield replace(look, rows=canvas.in_view, signals=(), top_k=self.k_js, filter=None)
        self._measure(canvas, Top(plain.top_ids, plain.top_probabilities))
        visible = canvas.visible_in(canvas.in_view)
        if not (self.omega and self.k and "instability" in canvas.shared and len(visible)):
            return (yield look)
        canvas.count("guided_steps")
        dense = plain.ranked(visible, canvas.shared["instability"])[: self.k]
        return (yield look.against(dense, self.omega))

    def _measure(self, canvas: Canvas, now: Top) -> None:
        before, self._before = self._before, now
        if before is None:
            return
        rows = canvas.masks_in(canvas.in_view) if self.freeze else canvas.in_view
        change = jensen_shannon(*(Top(top.ids[rows], top.probabilities[rows]) for top in (now, before)))
        decay = self.decay if "instability" in canvas.shared else 0.0
        instability = canvas.shared.setdefault("instability", np.zeros(len(canvas.ids)))
        instability[rows] = decay * instability[rows] + (1 - decay) * change

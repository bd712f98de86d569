"""Hide the least stable tokens, and guide away from what the model says without them (arXiv:2605.01373)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from maskfront.methods import MASKING, Canvas, Choice, Floats, Guidance, Look, Looks, Needs, Range, parameter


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


class FoCore(Guidance):
    omega: float = parameter(0.3, "the strength; 0 skips the second pass", search=Range(0, 1.5), ge=0)
    k: int = parameter(
        8,
        "how many tokens the second pass hides",
        search=lambda chosen: Range(1, min(16, chosen["length"])),
        when=lambda chosen: chosen["omega"] > 0,
        ge=0,
    )
    k_js: int = parameter(
        64, "how many top tokens are compared between steps", search=Range(8, 256, "log"), ge=1
    )
    decay: float = parameter(0.9, "the memory of the moving average", search=Range(0.5, 0.99), ge=0, le=1)
    freeze: bool = parameter(
        False, "a token keeps the instability that it had when committed", search=Choice(False, True)
    )

    offers = ("instability",)
    mechanisms = ("guided_steps",)
    _before: Top | None = None

    @property
    def needs(self) -> Needs:
        return Needs(reach="everywhere", paradigms=MASKING)

    @property
    def idle(self) -> bool:
        return not (self.omega and self.k)

    @property
    def expected_mechanisms(self) -> tuple[str, ...]:
        return () if self.idle else self.mechanisms

    def guide(self, canvas: Canvas, look: Look) -> Looks:
        if canvas.step == 0 and canvas.backbone.info.has_exact_cache:  # No earlier pass has shown this block.
            self._before = None
            canvas.shared.pop("instability", None)
        # Only what is read differs from the rule's look, so the two share one pass.
        plain = yield replace(look, rows=canvas.in_view, signals=(), top_k=self.k_js, filter=None)
        self._measure(canvas, Top(plain.top_ids, plain.top_probabilities))
        visible = canvas.visible_in(canvas.in_view)
        if self.idle or "instability" not in canvas.shared or not len(visible):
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

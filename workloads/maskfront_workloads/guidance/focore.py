"""Hide the least stable tokens, and guide away from what the model says without them (arXiv:2605.01373)."""

from dataclasses import replace

import numpy as np

from maskfront.methods import (
    MASKING,
    Canvas,
    Choice,
    Guidance,
    Look,
    Looks,
    Needs,
    Positions,
    Range,
    parameter,
)
from maskfront_workloads.guidance.focore_legacy import LegacyFoCore
from maskfront_workloads.guidance.focore_legacy import Top as Top
from maskfront_workloads.guidance.focore_legacy import jensen_shannon as jensen_shannon


def visible(canvas: Canvas) -> Positions:
    """U: the tokens that a pass shows, the prompt's too. A frame such as [CLS] is none of them."""
    first = canvas.start - len(canvas.prompt)
    return canvas.visible_in(np.arange(max(first, canvas.view.start), canvas.view.stop))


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
        256,
        "how many top tokens are compared between steps",
        search=Range(8, 256, "log"),
        legacy_default=64,
        ge=1,
    )
    decay: float = parameter(0.9, "the memory of the moving average", search=Range(0.5, 0.99), ge=0, le=1)
    freeze: bool | None = parameter(
        None,
        "a token keeps the instability that it had when committed",
        search=Choice(False, True),
        legacy_default=False,
        legacy_only=True,
    )

    offers = ("instability",)
    mechanisms = ("guided_steps", "prompt_hidden")
    _legacy: LegacyFoCore | None = None

    @property
    def needs(self) -> Needs:
        return Needs(reach="everywhere", paradigms=MASKING)

    @property
    def idle(self) -> bool:
        return not (self.omega and self.k)

    @property
    def expected_mechanisms(self) -> tuple[str, ...]:
        return () if self.idle else ("guided_steps",)

    def start(self, canvas: Canvas) -> None:
        if self.freeze is not None:
            self._legacy = LegacyFoCore(self.omega, self.k, self.k_js, self.decay, self.freeze)

    def guide(self, canvas: Canvas, look: Look) -> Looks:
        if self._legacy:
            return (yield from self._legacy.guide(canvas, look))
        rows = visible(canvas)
        # Only what is read differs from the rule's look, so the two share one pass.
        plain = yield replace(
            look, rows=rows, signals=(), top_k=0, filter=None, candidates=None, js_top_k=self.k_js
        )
        before = canvas.shared.pop("instability", np.zeros(len(canvas.ids)))
        if not len(rows) or np.isnan(plain.js_drift[rows]).any():  # No earlier pass has shown these rows.
            return (yield look)
        instability = canvas.shared["instability"] = np.zeros(len(canvas.ids))
        instability[rows] = self.decay * before[rows] + (1 - self.decay) * plain.js_drift[rows].astype(float)
        if self.idle:
            return (yield look)
        dense = plain.ranked(rows, instability)[: self.k]
        canvas.count("guided_steps")
        canvas.count("prompt_hidden", (dense < canvas.start).sum())
        return (yield look.against(dense, self.omega))

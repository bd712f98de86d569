"""Feed a thinned window of the masks after the block (DPad; Chen et al., arXiv:2508.14148)."""

import numpy as np
from numpy.typing import NDArray

from maskfront.methods import Range, Suffix, parameter


class DPad(Suffix):
    window: int = parameter(
        256,
        "masks this far past the block, or further, are dropped",
        search=lambda chosen: Range(min(32, max(1, chosen["length"] // 4)), chosen["length"], "log"),
        ge=0,
    )
    sigma: float = parameter(
        4.0, "the standard deviations of the bell curve that the window spans", search=Range(2, 5), ge=0
    )
    scale: float = parameter(
        2.0, "multiplies the curve; at 2 the nearest mask is kept 80% of the time", search=Range(1, 2.5), ge=0
    )

    def keep(self, count: int, rng: np.random.Generator) -> NDArray[np.bool_]:
        distance = np.arange(count)
        density = np.exp(-((self.sigma * distance / max(self.window - 1, 1)) ** 2) / 2) / np.sqrt(2 * np.pi)
        return (rng.random(count) < self.scale * density) & (distance < self.window)

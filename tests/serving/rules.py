"""Rules that keep a decode open for as long as a test needs, or break their worker."""

import time
from pathlib import Path

from maskfront.methods import Move, Rule, parameter


class Gated(Rule):
    """Left to right. After two tokens it waits for as long as a file exists."""

    gate: str = parameter("", "the file")

    def step(self, canvas, seen):
        if canvas.steps >= 2 and Path(self.gate).exists():
            time.sleep(0.2)
            return Move(hold=True)
        return Move(canvas.masked[:1])


class Poisonous(Rule):
    """Makes every later pass in its process fail, as a device-side assert does."""

    def step(self, canvas, seen):
        import torch

        def fail(feeds):
            raise torch.AcceleratorError("CUDA error: device-side assert triggered")

        canvas.backbone.run = fail
        return Move(canvas.masked[:1])

"""A rule that lets a test keep a decode open for as long as it needs."""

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

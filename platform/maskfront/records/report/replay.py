"""A decode as what each step changed. Whole frames would grow with the square of the length."""

from typing import Any

from maskfront.records.front import Replay


def changes(replay: Replay) -> dict[str, Any]:
    """`length`, and under `steps` the pairs of position and new text of each step; None is a mask."""
    length = max(map(len, replay.frames), default=0)
    before: list[str | None] = [None] * length
    steps = []
    for frame in replay.frames:
        steps.append([(position, text) for position, text in enumerate(frame) if text != before[position]])
        before[: len(frame)] = frame
    return {"length": length, "steps": steps}

"""A rule that a spec names as `module:attr`, and that always fails."""

from maskfront.methods import Range, Rule, parameter


class Explosive(Rule):
    fuse: float = parameter(0.5, "unused", search=Range(0, 1))

    def step(self, canvas, seen):
        raise ZeroDivisionError("boom")

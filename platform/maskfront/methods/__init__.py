"""The interface that rules, guidance and steering are written against. It loads without torch."""

from maskfront.methods.canvas import Canvas
from maskfront.methods.look import Appendix, Filter, Floats, Look, Nudge, Positions, Readout, Signal
from maskfront.methods.method import (
    MASKING,
    AnyRule,
    FittedRule,
    Guidance,
    Looks,
    Method,
    Move,
    Needs,
    Rule,
    Suffix,
)
from maskfront.methods.parameters import Choice, Chosen, Methods, Range, parameter
from maskfront.methods.part import Part
from maskfront.methods.recipe import Recipe
from maskfront.methods.steering import Steering, Timetable

__all__ = [
    "MASKING",
    "AnyRule",
    "Appendix",
    "Canvas",
    "Choice",
    "Chosen",
    "Filter",
    "FittedRule",
    "Floats",
    "Guidance",
    "Look",
    "Looks",
    "Method",
    "Methods",
    "Move",
    "Needs",
    "Nudge",
    "Part",
    "Positions",
    "Range",
    "Readout",
    "Recipe",
    "Rule",
    "Signal",
    "Steering",
    "Suffix",
    "Timetable",
    "parameter",
]

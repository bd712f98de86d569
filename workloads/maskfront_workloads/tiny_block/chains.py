"""Chains of arithmetic modulo 10, worked from left to right, and their validator.

A working of `7+5*3+9` is `7+5=2;2*3=6;6+9=5;`. Most symbols can be copied from the chain. Two kinds make
parallel decoding hard: each result depends on the line before, and a product's factors come in either order.
"""

import operator
import string
from collections.abc import Iterator
from enum import IntEnum
from random import Random

CANVAS = 64
"""Holds the longest working and an end token."""
LINE_COUNTS = (8, 9, 10)
MAX_SHOTS = 2
"""The most worked examples that training puts before a chain."""
SYMBOLS = string.digits + "+*=;"

_OPERATIONS = {"+": operator.add, "*": operator.mul}
_PRODUCTS = 2


class Role(IntEnum):
    """Where a symbol of a working comes from."""

    GIVEN = 0
    """Punctuation, or a copy from the chain."""
    FACTOR = 1
    """One of a product's two digits."""
    RESULT = 2
    """A result, or its copy at the start of the next line."""


def draw(rng: Random, lines: int | None = None) -> tuple[str, str]:
    """A chain, and one of its right workings."""
    lines = lines or rng.choice(LINE_COUNTS)
    signs = ["+"] * (lines - _PRODUCTS) + ["*"] * _PRODUCTS
    rng.shuffle(signs)
    chain = str(rng.randrange(10)) + "".join(f"{sign}{rng.randint(1, 9)}" for sign in signs)
    return chain, "".join(f"{rng.choice(forms)};" for forms in _right_lines(chain))


def is_solved(chain: str, working: str) -> bool:
    """Whether the working has a right line for each step of the chain, and nothing else."""
    *lines, rest = working.split(";")
    right = list(_right_lines(chain))
    if rest or len(lines) != len(right):
        return False
    return all(line in forms for line, forms in zip(lines, right, strict=True))


def roles(chain: str) -> list[Role]:
    """The role of each symbol of the chain's working."""
    found = []
    for line, sign in enumerate(chain[1::2]):
        left, right = Role.RESULT if line else Role.GIVEN, Role.GIVEN
        if sign == "*":
            left = right = Role.FACTOR
        found += [left, Role.GIVEN, right, Role.GIVEN, Role.RESULT, Role.GIVEN]
    return found


def _right_lines(chain: str) -> Iterator[list[str]]:
    """For each step of the chain, the ways to write its line."""
    value = int(chain[0])
    for sign, operand in zip(chain[1::2], chain[2::2], strict=True):
        result = _OPERATIONS[sign](value, int(operand)) % 10
        forms = [f"{value}{sign}{operand}={result}"]
        if sign == "*":
            forms.append(f"{operand}*{value}={result}")
        yield forms
        value = result

"""Four generated puzzles, each with a validator.

All have several right answers. That is what makes parallel decoding hard, and so what gives a front: two
positions can each be likely, yet belong to different answers.
"""

import itertools
import re
import string
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from random import Random
from typing import Literal

Kind = Literal["shuffle", "replace", "sudoku", "countdown"]
Length = Literal[16, 24, 32]
LENGTHS: tuple[Length, ...] = (16, 24, 32)
LETTERS = string.ascii_uppercase


@dataclass(frozen=True)
class Puzzle:
    draw: Callable[[Random, int], tuple[str, str]]
    """A question, and one of its answers that fits the given length."""
    accepts: Callable[[str, str], bool]


def _draw_shuffle(rng: Random, length: int) -> tuple[str, str]:
    letters = rng.sample(LETTERS[:16], rng.randint(4, 4 + length // 4))
    return "".join(letters), "".join(rng.sample(letters, len(letters)))


def _is_shuffle(question: str, answer: str) -> bool:
    return sorted(answer) == sorted(question)


def _draw_replace(rng: Random, length: int) -> tuple[str, str]:
    question = "".join(rng.choices(LETTERS[:16], k=rng.randrange(8, length - 3, 4)))
    place = rng.randrange(len(question))
    return question, f"{question[:place]}Z{question[place + 1 :]}"


def _is_replaced(question: str, answer: str) -> bool:
    changed = [new for old, new in zip(question, answer, strict=False) if old != new]
    return len(answer) == len(question) and changed == ["Z"]


@cache
def _sudoku_grids() -> tuple[str, ...]:
    """All 288 solved 4x4 grids, row by row."""
    rows = ["".join(row) for row in itertools.permutations("1234")]
    bands = [a + b for a in rows for b in rows if not set(a[:2]) & set(b[:2])]
    grids = (top + bottom for top in bands for bottom in bands)
    return tuple(grid for grid in grids if all(len(set(grid[column::4])) == 4 for column in range(4)))


def _draw_sudoku(rng: Random, length: int) -> tuple[str, str]:
    grid = rng.choice(_sudoku_grids())
    clues = rng.sample(range(16), rng.randint(2, 8))
    return "".join(digit if cell in clues else "0" for cell, digit in enumerate(grid)), grid


def _solves_sudoku(question: str, answer: str) -> bool:
    return answer in _sudoku_grids() and all(q in ("0", a) for q, a in zip(question, answer, strict=True))


def _value(expression: str) -> int:
    """The value of digits joined by +, - and *, with the usual precedence."""
    total = 0
    for sign, term in re.findall(r"([+-]?)([\d*]+)", expression):
        product = 1
        for digit in term.split("*"):
            product *= int(digit)
        total += -product if sign == "-" else product
    return total


def _draw_countdown(rng: Random, length: int) -> tuple[str, str]:
    while True:
        a, b, c = rng.choices("123456789", k=3)
        expression = a + rng.choice("+-*") + b + rng.choice("+-*") + c
        if 0 <= (target := _value(expression)) < 100:
            return f"{''.join(sorted(a + b + c))} to {target:02}", expression


def _reaches_target(question: str, answer: str) -> bool:
    digits, target = question.split(" to ")
    well_formed = re.fullmatch(r"[1-9][-+*][1-9][-+*][1-9]", answer) is not None
    return well_formed and sorted(answer[::2]) == sorted(digits) and _value(answer) == int(target)


PUZZLES: dict[Kind, Puzzle] = {
    "shuffle": Puzzle(_draw_shuffle, _is_shuffle),
    "replace": Puzzle(_draw_replace, _is_replaced),
    "sudoku": Puzzle(_draw_sudoku, _solves_sudoku),
    "countdown": Puzzle(_draw_countdown, _reaches_target),
}


def draw(kind: Kind, rng: Random, length: int) -> tuple[str, str]:
    """A prompt such as `shuffle CAFE`, and one right answer."""
    question, answer = PUZZLES[kind].draw(rng, length)
    return f"{kind} {question}", answer


def is_solved(prompt: str, answer: str) -> bool:
    kind, question = prompt.split(" ", 1)
    return next(puzzle for name, puzzle in PUZZLES.items() if name == kind).accepts(question, answer)

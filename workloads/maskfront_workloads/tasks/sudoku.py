"""Sudoku on a 4x4 grid, written as 16 digits row by row, with 0 for a blank."""

import re
from collections.abc import Mapping
from random import Random
from typing import ClassVar, Literal

import pydantic

from maskfront.tasks import Item, Row, Score, Scorer, read_table
from maskfront_workloads.tasks.answers import cut
from maskfront_workloads.tasks.benchmark import Benchmark, ItemScorer, malformed
from maskfront_workloads.tasks.layout import Example, Layout, tagged
from maskfront_workloads.tasks.markup import END_TOKENS, answer_section
from maskfront_workloads.tiny.puzzles import PUZZLES

_CELLS, _BLANKS = 16, 8
_SUDOKU = PUZZLES["sudoku"]
_RULES = (
    "A 4x4 Sudoku is written as 16 digits, row by row, with 0 for a blank. Fill in the blanks so that every "
    "row, every column and every 2x2 box holds 1, 2, 3 and 4. Give the whole grid as 16 digits."
)
_LAYOUTS = {
    "plain": Layout("Puzzle: {question}\nSolution:", " {answer}", shots=8, header=f"{_RULES}\n\n"),
    "d1": tagged(_RULES, "Puzzle: {question}", "{answer}"),
}


def _grids(reference: object, place: str) -> tuple[str, str]:
    match reference:
        case {"puzzle": str(puzzle), "solution": str(solution)} if (
            len(puzzle) == _CELLS and "0" in puzzle and _SUDOKU.accepts(puzzle, solution)
        ):
            return puzzle, solution
    raise malformed(reference, place, "a `puzzle` with blanks and its `solution`, each as text of 16 digits")


def _read_grid(output: str) -> str:
    """The cells in the order given, as d1 reads them: a stray character takes up a cell."""
    text = cut(output, ("\nPuzzle:", *END_TOKENS))
    section = answer_section(text) or text.partition("</answer>")[2].strip()
    fenced = re.search(r"```([\d\s]+)```", text.partition("<answer>")[2])
    bare = re.search(r"\b\d{16}\b", text) or re.fullmatch(r"[\d\s]+", text)
    return "".join((fenced[1] if fenced else section or (bare[0] if bare else "")).split())


class Cells(ItemScorer):
    def __init__(self, grading: str) -> None:
        self._grading = grading

    def score_one(self, item: Item, output: str) -> Score:
        (puzzle, solution), grid = _grids(item.reference, item.place), _read_grid(output)
        blanks = [cell for cell, digit in enumerate(puzzle) if digit == "0"]
        digits = re.sub(r"\D", "", grid)
        found = {
            "cells": sum(grid[cell : cell + 1] == solution[cell] for cell in blanks) / len(blanks),
            "valid": float(_SUDOKU.accepts(puzzle, digits)),
        }
        return {"quality": found[self._grading], **found, "unreadable": float(not digits)}


class Sudoku(Benchmark):
    protocol: Literal["plain", "d1"] | None = None
    """By default `d1` in a chat, and else `plain`."""
    grading: Literal["cells", "valid"] = "cells"
    """Which metric is the quality: the share of blanks that match the stored solution, or any valid grid."""
    count: int = pydantic.Field(2000, ge=1, le=100_000)
    """Puzzles to generate, where there is no `data`."""

    hub_has_train = False
    metrics: ClassVar[Mapping[str, Literal["max", "min"]]] = {
        "quality": "max",
        "cells": "max",
        "valid": "max",
    }

    @property
    def length(self) -> int:
        return 32 if self.protocol == "plain" else 128

    def layout(self, *, chat: bool) -> Layout:
        return _LAYOUTS[self.protocol or ("d1" if chat else "plain")]

    def rows(self, source: str, split: str) -> list[Row]:
        return read_table(source, ["Puzzle", "Solution"], split=split)

    def example(self, row: Row) -> Example:
        return _example(row.text("Puzzle").strip(), row.text("Solution").strip(), row.place)

    def splits(self, seed: int) -> tuple[list[Example], list[Example]]:
        test, train = super().splits(seed)
        return test or _generate(self.count, Random(f"sudoku {seed}")), train

    def scorer(self) -> Scorer:
        return Cells(self.grading)

    def ideal_output(self, item: Item) -> str:
        return item.reference["solution"]


def _example(puzzle: str, solution: str, place: str = "") -> Example:
    reference = {"puzzle": puzzle, "solution": solution}
    _grids(reference, place)
    rows = "\n".join(re.findall("....", solution))
    return Example({"question": puzzle, "solution": rows, "answer": solution}, reference, place)


def _generate(count: int, rng: Random) -> list[Example]:
    solutions: dict[str, str] = {}
    while len(solutions) < count:
        (_, grid), blanks = _SUDOKU.draw(rng, _CELLS), rng.sample(range(_CELLS), _BLANKS)
        solutions["".join("0" if cell in blanks else digit for cell, digit in enumerate(grid))] = grid
    return [_example(*pair) for pair in solutions.items()]

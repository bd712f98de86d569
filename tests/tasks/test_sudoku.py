import pytest

from maskfront.tasks import Item
from maskfront_workloads.tasks.sudoku import Sudoku
from tests.benchmark_data import graded

TWO_WAYS = Item("", {"puzzle": "0034341200434321", "solution": "1234341221434321"})


@pytest.mark.parametrize(
    ("output", "cells", "valid"),
    [
        (" 1234341221434321\n\nPuzzle: 0000", 1, 1),
        ("<answer>\n1234\n3412\n2143\n4321\n</answer>", 1, 1),
        ("<answer>2134341212434321</answer>", 0, 1),
        ("<answer>1234</answer>", 0.5, 0),
        ("<answer>1243342121344312</answer>", 1, 0),
    ],
)
def test_cells_follow_the_stored_solution_and_any_grid_that_keeps_the_clues_is_valid(output, cells, valid):
    marks = {"cells": cells, "valid": valid, "unreadable": 0}
    for grading in ("cells", "valid"):
        scores = Sudoku(grading=grading).scorer().score([TWO_WAYS], [output])
        assert scores == [{"quality": marks[grading], **marks}]


def test_generated_puzzles_are_distinct_and_have_eight_blanks():
    puzzles = {item.reference["puzzle"] for item in Sudoku(count=50).load(chat=True, seed=0).test}
    assert [puzzle.count("0") for puzzle in puzzles] == [8] * 50


def test_cell_counts_are_those_of_d1():
    rows = graded("sudoku_llada_d1")
    scores = Sudoku().scorer().score([Item("", r["reference"]) for r in rows], [r["output"] for r in rows])
    assert [score["quality"] for score in scores] == [r["correct_cells"] / r["empty_cells"] for r in rows]

"""The comparison of the methods runs, resumes, and does its arithmetic right."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.methods.__main__ import report
from benchmarks.methods.claims import CLAIMS, gain
from benchmarks.methods.decisions import agreement
from benchmarks.methods.figure import draw
from benchmarks.methods.lab import Lab, Result
from benchmarks.methods.studies import ARMS, STUDIES
from maskfront.engine.engine import Engine


@pytest.mark.slow
def test_it_runs_on_tiny_and_then_repeats_from_the_scratch_folder(tmp_path, capsys, monkeypatch):
    tasks = {size: {"name": "puzzles", "size": size, "count": 40} for size in (16, 24)}
    study = replace(STUDIES["tiny"], tasks=tasks, trials=2, search=2, holdout=3, longer=2, points=2)
    baseline, arms = report(Lab(study, tmp_path))
    tables = capsys.readouterr().out
    assert arms.keys() == ARMS.keys()
    assert all({len(result.outputs) for result in results} == {3} for results in arms.values())
    assert all(f"| {claim.title} |" in tables for claim in CLAIMS)

    draw({"tiny": (baseline, arms)}, tmp_path / "fronts.png")
    assert (tmp_path / "fronts.png").read_bytes().startswith(b"\x89PNG")

    monkeypatch.delattr(Engine, "decode")
    report(Lab(study, tmp_path))
    assert capsys.readouterr().out == tables


def _result(rows, quality):
    return Result(STUDIES["tiny"].plain(16), [{"rows": rows, "quality": quality}] * 4)


@pytest.mark.parametrize(
    ("rival", "expected"),
    [
        ([_result(25, 0.2), _result(75, 0.6)], (0.1, 0.5, 0.5)),
        ([_result(30, 0.7)], (-0.2, 0.5, 0.3)),
        ([_result(70, 0.6)], (0.1, 0.7, 0.7)),
    ],
    ids=["between two settings", "cheaper than the budget", "cannot reach the budget"],
)
def test_both_sides_are_read_within_one_cost(rival, expected):
    found = gain([_result(80, 0.8), _result(40, 0.4)], rival, _result(100, 1.0), budget=0.5)
    assert (found.quality, found.cost, found.rival_cost) == pytest.approx(expected)


def test_a_threshold_can_imitate_only_decisions_that_follow_confidence():
    follows = np.array([[0.9, 0, 1], [0.8, 0, 1], [0.3, 0, 0]])
    departs = np.array([[0.6, 0, 0], [0.2, 0, 1]])
    assert [column.max() for column in agreement([follows], None)] == [1, 1]
    assert [column.max() for column in agreement([follows, departs], None)] == [1 / 2, 3 / 5]

import numpy as np
import pytest

from tests.models import decode
from tests.rules.bench import PROMPT, blank_canvas, commits, path

EAGER = {"name": "focore_a", "tau": 0.7, "extra": 4}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, {2, 3, 5}),
        ({"tau": 0.014}, {3}),
        ({"extra": 4}, {2, 3, 4, 5}),
        ({"extra": 4, "c_min": 0.4}, {1, 2, 3, 4, 5}),
        ({"radius": 3}, {0, 3, 5}),
    ],
)
def test_a_worked_step_of_the_legacy_form(given, expected):
    # Position 3 is the regular commit. The six masks average 0.015; the visible position 6 does not count.
    canvas = blank_canvas(7)
    canvas.write(canvas.block[6:], 7)
    canvas.shared["instability"] = np.array([0.01, 0.01, 0.01, 0.04, 0.01, 0.01, 0.6])
    rule = {"name": "focore_a", "tau": 0.016, "extra": 2, "radius": 2, "c_min": 0.8, **given}
    assert commits(rule, [0.95, 0.5, 0.85, 0.99, 0.82, 0.9, 1.0], canvas) == expected


@pytest.mark.parametrize("off", [{"tau": 0}, {"extra": 0}])
def test_without_extra_commits_it_is_plain_decoding_under_focore(off):
    plain = path("llada", {"name": "quota", "steps": 6}, guidance="focore", block=8)
    assert path("llada", {**EAGER, "steps": 6, **off}, guidance="focore", block=8) == plain


def test_each_block_has_one_burst_as_soon_as_the_instability_exists():
    decoded = decode("llada", PROMPT, EAGER, guidance="focore", block=8)
    assert [decoded.commit_steps.count(step) for step in range(decoded.steps)] == [1, 5, 1, 1, 5, 1, 1, 1]


def test_the_legacy_form_adds_commits_at_every_step():
    decoded = decode("llada", PROMPT, {**EAGER, "radius": 16, "c_min": 0}, guidance="focore")
    assert [decoded.commit_steps.count(step) for step in range(decoded.steps)] == [1, 5, 5, 5]


def test_an_idle_focore_still_measures_for_it():
    decoded = decode("llada", PROMPT, EAGER, guidance={"name": "focore", "omega": 0})
    assert decoded.counts["extra_commits"] > 0
    assert decoded.passes == decoded.steps

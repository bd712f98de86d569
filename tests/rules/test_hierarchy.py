import numpy as np
import pytest
from hypothesis import given

from tests.models import decode
from tests.rules.bench import PROMPT, blank_canvas, commits, confidences, path, readout, started


def with_runs():
    """The runs of masks are 0-1, 3-5 and 7."""
    canvas = blank_canvas(8)
    canvas.write(np.array([2, 6]), 9)
    return canvas


@pytest.mark.parametrize(
    ("given", "expected"),
    [({}, {1, 4, 5}), ({"tau_low": 0}, {1, 4, 5, 7}), ({"tau": 2}, {1, 5}), ({"tau": 2, "tau_low": 2}, {5})],
)
def test_a_worked_step(given, expected):
    confidence = [0.5, 0.6, 1, 0.8, 0.92, 0.95, 1, 0.3]
    assert commits({"name": "hierarchy", **given}, confidence, with_runs()) == expected


def test_a_doubted_token_joins_its_run_and_the_step_still_gains_one():
    canvas, confidence = with_runs(), [0.25, 0.2, 0.1, 0.3, 0.15, 0.12, 0.9, 0.22]
    move = started({"name": "hierarchy", "tau_remask": 0.3}, canvas).step(
        canvas, readout(confidence=confidence, peak=confidence)
    )
    assert (sorted(move.commit), list(move.revoke)) == ([0, 3], [2])


@given(confidences)
def test_one_run_gives_one_commit_below_the_high_bar(confidence):
    assert commits({"name": "hierarchy", "tau": 2, "tau_low": 0}, confidence) == {np.argmax(confidence)}


def test_without_a_lower_bar_it_is_threshold_decoding():
    rule = {"name": "hierarchy", "tau": 0.6, "tau_low": 0.6}
    assert path("llada", rule, block=8) == path("llada", {"name": "threshold", "tau": 0.6}, block=8)


def test_remasking_ends_by_itself():
    decoded = decode("llada", PROMPT, {"name": "hierarchy", "tau_low": 0.8, "tau_remask": 0.8}, block=8)
    assert decoded.counts["revoked"]
    assert decoded.steps <= 16

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.rules.bench import blank_canvas, commits, confidences, path


@pytest.mark.parametrize("off", [{"radius": 0}, {"tau_relaxed": 0.8}])
def test_without_a_neighbourhood_it_is_the_threshold(off):
    rule = {"name": "localleap", "tau": 0.8, "tau_relaxed": 0.3, **off}
    assert path("llada", rule) == path("llada", {"name": "threshold", "tau": 0.8})


@given(confidences, st.floats(0, 1), st.floats(0, 1), st.integers(0, 4))
def test_it_commits_all_that_the_threshold_does(confidence, tau, share, radius):
    rule = {"name": "localleap", "tau": tau, "tau_relaxed": share * tau, "radius": radius}
    assert commits(rule, confidence) >= commits({"name": "threshold", "tau": tau}, confidence)


def test_neither_a_neighbour_nor_a_visible_token_is_an_anchor():
    canvas = blank_canvas(5)
    canvas.write(canvas.generated[4:], 7)
    assert commits({"name": "localleap", "radius": 1}, [0.95, 0.8, 0.8, 0.8, 1.0], canvas) == {0, 1}

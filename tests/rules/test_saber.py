from itertools import pairwise

import pytest

from tests.rules.bench import blank_canvas, readout, started, watch


@pytest.mark.parametrize(
    ("model", "given"),
    [("llada", {"n": 1, "mu": 1}), ("llada", {"n": 5, "mu": 2}), ("dream", {"variant": "dream", "mu": 1})],
)
def test_every_step_gains_a_token(model, given):
    canvases = (job.decode.canvas for job in watch(model, {"name": "saber", **given}, block=6))
    masks = [16, *(len(canvas.masks_in(canvas.generated)) for canvas in canvases)]
    assert all(after < before for before, after in pairwise(masks))
    assert masks[-1] == 0


def test_with_fewer_masks_than_n_it_commits_just_those():
    canvas = blank_canvas(4)
    canvas.write(canvas.block[:2], 7)
    seen = readout(confidence=[0.9, 0.9, 0.2, 0.3], peak=[0.9, 0.9, 0.2, 0.3])
    move = started({"name": "saber", "n": 4}, canvas).step(canvas, seen)
    assert (sorted(move.commit), len(move.revoke)) == ([2, 3], 0)

"""Recipes that read one pass differently still compute it once."""

from itertools import product

import pytest

from maskfront.engine.engine import Engine
from tests.models import DEVICE, backbone, request

pytestmark = pytest.mark.skipif(DEVICE != "cpu", reason="only a CPU's memo keeps the head's input")


def guided(omega, rule="threshold", **more):
    return request([5, 9, 7], rule, guidance={"name": "cfg", "omega": omega}, **more)


@pytest.mark.parametrize("together", [True, False])
def test_other_weights_of_guidance_share_the_passes_of_a_canvas(together):
    engine, at_once = Engine(backbone("llada"), memo_bytes=1 << 24), {"name": "threshold", "tau": 0}
    requests = [guided(0.5, at_once), guided(2, at_once), request([5, 9, 7], at_once, temperature=1)]
    for some in [requests] if together else zip(requests):
        list(engine.decode(some))
    assert engine.passes_run == 2


@pytest.mark.parametrize("model", ["llada", "dream"])
@pytest.mark.parametrize("memo_bytes", [40_000, 1 << 24])
def test_shared_passes_change_no_output(model, memo_bytes):
    settings = product((0.01, 0.02, 1), ("none", "prefix", "dual"))
    requests = [guided(omega, length=8, block=4, cache=cache) for omega, cache in settings]
    requests += [guided(omega, rule, length=8) for omega in (0.01, 0.02) for rule in ("axon", "klass")]
    plain, engine = Engine(backbone(model)), Engine(backbone(model), memo_bytes=memo_bytes)
    shared = [*engine.decode(requests[::2]), *engine.decode(requests[1::2])]
    wanted = plain.decode(requests[::2] + requests[1::2])
    assert [(one.ids, one.passes) for one in shared] == [(one.ids, one.passes) for one in wanted]
    assert engine.passes_run < 0.8 * plain.passes_run
    assert engine.memo.bytes <= memo_bytes

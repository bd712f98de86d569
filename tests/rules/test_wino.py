from dataclasses import replace

import numpy as np
import pytest

from maskfront.backbones.backbone import Backbone
from maskfront.backbones.models.transformer import Transformer
from maskfront.engine.planner import Planner
from maskfront.engine.request import Work
from maskfront.methods import Look
from maskfront_workloads.rules.wino import shadow_block
from tests.models import backbone, decode, request
from tests.rules.bench import PROMPT, blank_canvas, logits

EAGER = {"name": "wino", "tau": 0.3, "tau_verify": 0.99}


def shadowed_logits(network, first_token):
    """The canvas of 6 positions whose first holds this token, and the logits of it and of its shadow."""
    canvas = blank_canvas(6, PROMPT)
    canvas.write(canvas.block[:3], np.array([first_token, 40, 41]))
    planner = Planner(canvas, request(PROMPT, "wino").recipe, Work())
    (output,) = network.run([planner.query(Look(canvas.masked, appendix=shadow_block(canvas))).mix.main.feed])
    return canvas, network.logits(output.features).cpu().numpy()


def test_the_shadow_leaves_the_real_logits_unchanged():
    canvas, shadowed = shadowed_logits(backbone("llada"), 7)
    np.testing.assert_allclose(shadowed[: len(canvas.ids)], logits("llada", canvas.ids), atol=1e-3)


def test_in_one_layer_a_slot_sees_every_token_but_its_twin():
    deep = backbone("llada")
    network = Transformer(replace(deep.network.shape, depth=1)).to(deep.device)
    network.load_state_dict(deep.network.state_dict(), strict=False)
    shallow = Backbone(replace(deep.description, info=replace(deep.info, depth=1)), network)
    (canvas, one), (_, other) = shadowed_logits(shallow, 7), shadowed_logits(shallow, 8)
    change = np.abs(one - other)[len(canvas.ids) :].max(1)
    assert change[0] == 0
    assert (change[1:] > 1e-4).all()


def test_a_verification_threshold_of_zero_never_revokes():
    assert decode("llada", PROMPT, EAGER).counts["revoked"] > 0
    assert "revoked" not in decode("llada", PROMPT, {**EAGER, "tau_verify": 0}).counts


@pytest.mark.parametrize("length", [3, 8, 16])
def test_a_block_takes_no_more_steps_than_it_has_positions(length):
    assert decode("llada", PROMPT, {**EAGER, "tau": 0, "tau_verify": 1}, length=length).steps <= length

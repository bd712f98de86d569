"""Reading the residual stream for fitting, and nudging it while decoding. Masked LMs have their own file."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from maskfront.backbones.feed import Feed
from maskfront.backbones.residuals import residuals
from maskfront.engine.engine import Engine
from maskfront.engine.request import DecodeError
from maskfront.errors import UserError
from maskfront.methods import Nudge, Steering
from tests.models import GOLDEN, backbone, decode, request
from tests.rules.bench import logits

MODELS = ["llada", "dream", "mdlm", "sedd"]
PROMPT = [93, 54, 28]


class Pushes(Steering):
    vector: list[float]
    layer: int
    attributes: dict[str, str] = {"any": "target"}  # noqa: RUF012

    def nudge(self, canvas):
        return Nudge(self.layer, np.array(self.vector))


@pytest.mark.parametrize("model", MODELS)
def test_residuals_are_the_states_of_a_whole_pass(model):
    net, want = backbone(model), load_file(GOLDEN / model / "expected.safetensors")
    rows, depth = [want["input_ids"][0], want["input_ids"][1, :7], want["input_ids"][3]], net.info.depth
    whole = net.run([Feed(ids, np.arange(len(ids)), hidden_layers=depth + 1) for ids in rows])
    for layer in range(depth + 1):
        for states, out in zip(residuals(net, [ids.tolist() for ids in rows], layer), whole, strict=True):
            np.testing.assert_allclose(states, out.hidden[layer].cpu(), atol=1e-5)


def test_the_later_layers_do_not_run():
    net, ran = backbone("llada"), []
    with net.network.blocks[1].register_forward_pre_hook(lambda *_: ran.append(True)):
        residuals(net, [PROMPT], 1)
        assert not ran
        residuals(net, [PROMPT], 2)
        assert ran


def test_a_layer_that_the_model_lacks_is_refused():
    with pytest.raises(UserError, match="from 0 to 3"):
        residuals(backbone("llada"), [PROMPT], 4)
    with pytest.raises(DecodeError, match="with 3 layers"):
        decode("llada", PROMPT, "quota", steering=Pushes(vector=[0] * 48, layer=4))


@pytest.mark.parametrize("cache", ["none", "dual"])
@pytest.mark.parametrize("model", MODELS)
def test_a_strong_nudge_decides_the_tokens_and_spares_its_neighbours(model, cache):
    net = backbone(model)
    steering = Pushes(vector=(1e4 * net.network.head.weight[17]).tolist(), layer=1)
    token = logits(model, [0], nudge=(1, slice(0, 1), np.array(steering.vector)))[0].argmax()
    plain, steered = (
        request(PROMPT, "quota", length=8, block=4, cache=cache, steering=one) for one in (None, steering)
    )
    before, pushed, after = Engine(net, memo_bytes=1 << 24).decode([plain, steered, plain])
    assert set(pushed.ids[net.info.shifted :]) == {token}
    assert before.ids == after.ids == next(Engine(net).decode([plain])).ids != pushed.ids


def test_the_shadow_of_wino_is_steered_like_its_block():
    steering = Pushes(vector=[0.1] * 48, layer=1)
    engine = Engine(backbone("llada"))
    job = engine.submit(request(PROMPT, {"name": "wino", "tau": 0}, length=12, steering=steering))
    engine.step()
    feed = job.query.mix.main.feed
    assert feed.positions[feed.nudge[1]].tolist() == 2 * list(range(3, 15))

"""Learn2PD's step and its end-of-text cut, with filters made by hand."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from maskfront.backbones.backbone import Backbone
from maskfront.engine.engine import Engine
from maskfront.errors import UserError
from maskfront.methods import Canvas, Move, Part, Readout, Rule
from maskfront_workloads.rules.learn2pd import Learn2PD
from maskfront_workloads.rules.learn2pd.network import initial_weights, scores
from tests.models import backbone, decode, request

PROMPT = [5, 9, 14, 3]
END = 151
MODELS = pytest.mark.parametrize("model", ["llada", "dream"])


def threshold_filter(model, tau, block=8):
    """Its output is above a half exactly where the top probability is above `tau`."""
    eye, ones = np.eye(block, dtype=np.float32), np.ones(block, np.float32)
    weights = {"hidden.weight": eye, "hidden.bias": 0 * ones, "output.weight": 64 * eye}
    return Part("learn2pd", backbone(model).info.identity, weights | {"output.bias": -64 * tau * ones})


def step(rule, part, peaks, tokens=None, block=4, visible=()):
    canvas = Canvas(backbone("llada"), [], len(peaks), block, part=part)
    rule = rule.begin(canvas)
    canvas.write(np.array(visible, np.int64), 7)
    peaks = np.float32(peaks)
    move = rule.step(
        canvas, Readout(token=np.array(tokens or [7] * len(peaks)), confidence=peaks, peak=peaks)
    )
    return move.commit.tolist(), move.cut


def test_one_step_against_arithmetic_by_hand():
    weights = {
        "hidden.weight": [[2, 0, 0, 5], [0, -1, 0, 5], [1, 0, 1, 5], [0, 0, 0, 5]],
        "hidden.bias": [0, 0.1, -0.2, 0],
        "output.weight": [[3, 0, 0, 1], [0, 9, 1, 1], [1, 0, 2, 1], [1, 1, 1, 1]],
        "output.bias": [0, -1, 0, 0],
    }
    part = Part("learn2pd", "any", {name: np.float32(values) for name, values in weights.items()})
    # The short block is padded to [0.9, 0.6, 0.3, 0], so the hidden layer is [1.8, 0, 1, 0].
    peaks, logits = [0.9, 0.6, 0.3], np.array([5.4, 0, 3.8])
    assert scores(part.tensors, np.float32(peaks)) == pytest.approx(1 / (1 + np.exp(-logits)))
    # The filter passes 0, which is visible, and 2. The quota adds 1, the most confident mask.
    assert step(Learn2PD(), part, peaks, visible=[0]) == ([1, 2], None)
    assert step(Learn2PD(theta=0.98), part, peaks, visible=[0]) == ([1], None)


def test_a_filter_for_blocks_of_32_has_2112_parameters():
    assert sum(array.size for array in initial_weights(32, np.random.default_rng(0)).values()) == 2112


# Not Dream with a cache: reading the block's first position feeds the row before it, which refreshes it.
CACHED = pytest.mark.parametrize(
    ("model", "cache"), [("llada", "none"), ("llada", "prefix"), ("llada", "dual"), ("dream", "none")]
)


@CACHED
@pytest.mark.parametrize("steps", [None, 6])
def test_theta_one_is_plain_decoding(model, cache, steps):
    rule, recipe = {"name": "learn2pd", "theta": 1, "steps": steps}, {"block": 8, "cache": cache}
    decoded = decode(model, PROMPT, rule, part=threshold_filter(model, -1), **recipe)
    plain = decode(model, PROMPT, {"name": "quota", "steps": steps}, **recipe)
    assert (decoded.ids, decoded.commit_steps) == (plain.ids, plain.commit_steps)


@CACHED
@pytest.mark.parametrize("block", [8, 5])
def test_a_filter_that_thresholds_decodes_as_the_threshold_rule(model, block, cache):
    rule, recipe = {"name": "learn2pd", "theta": 0.5}, {"block": block, "cache": cache}
    decoded = decode(model, PROMPT, rule, part=threshold_filter(model, 0.4), **recipe)
    expected = decode(model, PROMPT, {"name": "threshold", "tau": 0.4}, **recipe)
    assert (decoded.ids, decoded.commit_steps) == (expected.ids, expected.commit_steps)
    assert decoded.counts["accepted"] > 0


@pytest.mark.parametrize("cache", ["prefix", "dual"])
def test_on_dream_the_pass_that_fills_a_cache_commits_only_the_first_position(cache):
    decoded = decode("dream", PROMPT, "learn2pd", part=threshold_filter("dream", -1), block=8, cache=cache)
    assert decoded.commit_steps == [0] + [1] * 7 + [2] + [3] * 7


def test_a_block_wider_than_the_trained_one_is_refused():
    with pytest.raises(UserError, match="trained for blocks of 8, and cannot read one of 9"):
        decode("llada", PROMPT, "learn2pd", part=threshold_filter("llada", 0.5), block=9)


CUTS = {
    "after the first accepted end": ([0.1, 0.6, 0.9, 0.1, 1, 0.1], [END, END, END, 7, END, 7], 2),
    "else after the surest end in any block": ([0.4, 0.9, 0.1, 0.1, 0.45, 0.1], [END, 7, 7, 7, END, END], 5),
    "not without an end": ([0.9] * 6, [7] * 6, None),
    "not where nothing follows": ([0.9] * 6, [7, 7, 7, 7, 7, END], None),
}


@pytest.mark.parametrize(("peaks", "tokens", "cut"), CUTS.values(), ids=CUTS)
def test_the_cut_falls(peaks, tokens, cut):
    part = threshold_filter("llada", 0.5)
    assert step(Learn2PD(theta=0.5, eos_cut=True), part, peaks, tokens)[1] == cut
    assert step(Learn2PD(theta=0.5), part, peaks, tokens)[1] is None


def ending_with(model, end, closing=()):
    plain = backbone(model)
    info = replace(plain.info, end_ids=(end,), closing=closing)
    return Backbone(replace(plain.description, info=info), plain.network)


@MODELS
@pytest.mark.parametrize("cache", ["none", "prefix"])
@pytest.mark.parametrize("closing", [(), (2,)], ids=["open", "closing frame"])
def test_a_cut_saves_steps_and_leaves_the_quota_alone(model, cache, closing):
    (first,) = Engine(ending_with(model, END, closing)).decode(
        [request(PROMPT, {"name": "quota", "steps": 1})]
    )
    rule = {"name": "learn2pd", "theta": 1, "eos_cut": True}
    asked = request(PROMPT, rule, part=threshold_filter(model, 0.5), block=8, cache=cache)
    cuts = 0
    for end in set(first.ids):
        (decoded,) = Engine(ending_with(model, end, closing)).decode([asked])
        committed = [step for step in decoded.commit_steps if step >= 0]
        assert len(set(committed)) == len(committed)
        assert backbone(model).info.mask_id not in decoded.ids
        if "cuts" in decoded.counts:
            cuts += 1
            assert decoded.ids[-1] == end
            assert decoded.work.rows < 16 * (len(PROMPT) + 16 + len(closing))
    assert cuts


class CutAt(Rule):
    """Commits one position a step, left to right, and cuts the canvas in its second step."""

    length: int

    def step(self, canvas, seen):
        return Move(canvas.masked[:1], cut=canvas.start + self.length if canvas.steps == 1 else None)


class Resumed(Rule):
    """Goes on from two given tokens, left to right."""

    tokens: tuple[int, int]

    def pins(self, canvas):
        return dict(enumerate(self.tokens, canvas.start))

    def step(self, canvas, seen):
        return Move(canvas.masked[:1])


@MODELS
@pytest.mark.parametrize("cache", ["none", "prefix", "dual"])
@pytest.mark.parametrize("closing", [(), (2,)], ids=["open", "closing frame"])
@pytest.mark.parametrize("length", [5, 8, 11])
def test_after_a_cut_the_engine_decodes_as_on_a_shorter_canvas(model, cache, closing, length):
    engine, recipe = (
        Engine(ending_with(model, END, closing), memo_bytes=1 << 20),
        {"block": 8, "cache": cache},
    )
    (cut,) = engine.decode([request(PROMPT, CutAt(length=length), **recipe)])
    (short,) = engine.decode([request(PROMPT, Resumed(tokens=cut.ids[:2]), length=length, **recipe)])
    assert cut.ids == short.ids + [END] * (16 - length)
    assert cut.commit_steps == [*range(length)] + [-1] * (16 - length)


def test_only_the_cut_rules_out_the_dual_cache():
    rule, part = {"name": "learn2pd", "eos_cut": True}, threshold_filter("llada", 0.5)
    with pytest.raises(UserError, match="Set `cache` to none or prefix"):
        decode("llada", PROMPT, rule, part=part, block=8, cache="dual")


def test_the_rule_and_its_fitter_load_without_torch():
    code = "import sys, maskfront_workloads.rules.learn2pd; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"

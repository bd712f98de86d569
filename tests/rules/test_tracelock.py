"""TRACELOCK's step, with an untrained controller on the golden checkpoints."""

import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from maskfront.engine.engine import Engine
from maskfront.errors import UserError
from maskfront.methods import Canvas, Part, Readout
from maskfront_workloads.rules.tracelock import TraceLock
from maskfront_workloads.rules.tracelock.network import Controller, margins
from tests.models import DEVICE, backbone, decode, request

PROMPT = [5, 9, 14, 3]
MODELS = pytest.mark.parametrize("model", ["llada", "dream"])


@cache
def untrained(model, compressed=False):
    info, rng = backbone(model).info, np.random.default_rng(0)
    encoders = {
        f"{name}.{key}": rng.normal(0, 0.2, shape).astype(np.float32)
        for name, size in (("state", 6), ("difference", 2))
        for key, shape in (("weight", (size, info.width)), ("bias", (size,)))
    }
    torch.manual_seed(0)
    controller = Controller(3 * 6 + 2 * 2 + 1 if compressed else 5 * info.width + 1, 8, 2, 2, 12)
    tensors = controller.tensors() | (encoders if compressed else {})
    return Part("tracelock", info.identity, tensors, {"shape": controller.shape})


def run(model, length=16, recipe=(), **parameters):
    rule = {"name": "tracelock", **parameters}
    return decode(model, PROMPT, rule, part=untrained(model), length=length, **dict(recipe))


def made_up_pass(canvas, tokens=None, seed=0):
    rng, size = np.random.default_rng(seed), len(canvas.ids)
    hidden = rng.normal(1, 3, (3, size, canvas.backbone.info.width))
    return Readout(
        token=np.array(PROMPT + (tokens or [7] * canvas.length)),
        confidence=rng.random(size, np.float32),
        hidden=torch.tensor(hidden, dtype=torch.float32, device=DEVICE),
    )


def margins_by_hand(tensors, hidden, confidence, start):
    """The compressed controller of `untrained`, in float64 NumPy."""

    def standard(x):
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)

    def affine(name, x, joint="."):
        return x @ tensors[f"{name}{joint}weight"].T + tensors[f"{name}{joint}bias"]

    def norm(name, x):
        return standard(x) * tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    states = [affine("state", standard(layer)) for layer in hidden]
    differences = [affine("difference", standard(hidden[i + 1] - hidden[i])) for i in (0, 1)]
    x = affine("controller.input", np.hstack([*states, *differences, confidence[:, None]]))
    angles = np.outer(np.arange(len(x)) - start, [1, 0.1, 0.01, 0.001])
    x[:, 0::2] += np.sin(angles)
    x[:, 1::2] += np.cos(angles)
    x = np.vstack([tensors["controller.threshold_token"], x])
    for layer in ("controller.layers.0", "controller.layers.1"):
        q, k, v = np.hsplit(affine(f"{layer}.self_attn.in_proj", norm(f"{layer}.norm1", x), "_"), 3)
        heads = []
        for head in (slice(0, 4), slice(4, 8)):
            weights = np.exp(q[:, head] @ k[:, head].T / 2)
            heads.append(weights / weights.sum(1, keepdims=True) @ v[:, head])
        x = x + affine(f"{layer}.self_attn.out_proj", np.hstack(heads))
        x = x + affine(
            f"{layer}.linear2", np.maximum(affine(f"{layer}.linear1", norm(f"{layer}.norm2", x)), 0)
        )
    x = norm("controller.norm", x)
    return affine("controller.logit", x[1:])[:, 0] - affine("controller.threshold", x[0])


def test_one_step_against_arithmetic_by_hand():
    part = untrained("llada", compressed=True)
    canvas = Canvas(backbone("llada"), PROMPT, 12, 12, part=part)
    canvas.write(np.array([4, 7]), 20)
    seen, masks_in_window = made_up_pass(canvas), [5, 6, 8, 9, 10, 11]
    expected = margins_by_hand(
        part.tensors, seen.hidden[:, :12].double().cpu().numpy(), seen.confidence[:12], 4
    )
    np.testing.assert_allclose(
        margins(part, seen.hidden[:, :12], seen.confidence[:12], 4), expected, atol=1e-3
    )

    scores = 1 / (1 + np.exp(-expected))
    best = sorted(masks_in_window, key=lambda position: -scores[position])
    rule = TraceLock(theta=(scores[best[2]] + scores[best[3]]) / 2, window=7)
    assert rule.step(canvas, seen).commit.tolist() == best[:3]


END = 151
DECISIONS = {
    "the threshold is inclusive": ({"theta": 0.5}, [0, -1, 2, -0.1], [7, 7, 7, 7], [2, 0]),
    "the highest scores fill the limit": ({"max_commits": 2}, [5, 8, 6, 7], [7, 7, 7, 7], [1, 3]),
    "no limit": ({"max_commits": None}, [5, 5, 5, 5, 5], [7] * 5, [0, 1, 2, 3, 4]),
    "scores that round to 1 keep their order": ({"max_commits": 1}, [50, 60, 55], [7, 7, 7], [1]),
    "a first end token is dropped after the limit": ({"max_commits": 2}, [5, 6, 7], [7, 7, END], [1]),
    "but may be the fallback": ({}, [1, 6, 7], [7, END, END], [2]),
    "the fallback takes the highest score in the window": ({"window": 3}, [-3, -1, -2, 9], [7] * 4, [1]),
}


def scripted_step(monkeypatch, rule, script, tokens, written=()):
    monkeypatch.setattr(
        "maskfront_workloads.rules.tracelock.network.margins",
        lambda part, hidden, confidence, start: np.float32([0] * start + script)[: len(confidence)],
    )
    canvas = Canvas(backbone("llada"), PROMPT, len(script), len(script), part=untrained("llada"))
    for place in written:
        canvas.write(np.array([canvas.start + place]), tokens[place])
    return (rule.step(canvas, made_up_pass(canvas, tokens)).commit - canvas.start).tolist()


@pytest.mark.parametrize(("parameters", "script", "tokens", "commits"), DECISIONS.values(), ids=DECISIONS)
def test_decision(monkeypatch, parameters, script, tokens, commits):
    assert scripted_step(monkeypatch, TraceLock(**parameters), script, tokens) == commits


def test_end_tokens_pass_once_one_is_committed_even_beyond_the_window(monkeypatch):
    tokens = [7, END, END, END]
    assert scripted_step(monkeypatch, TraceLock(window=3), [5, 6, 7, 0], tokens, written=[3]) == [2, 1, 0]


def test_features_beyond_the_window_change_nothing():
    canvas = Canvas(backbone("llada"), PROMPT, 16, 16, part=untrained("llada"))
    rule, seen = TraceLock(theta=0, window=8, max_commits=None), made_up_pass(canvas)
    before = rule.step(canvas, seen).commit.tolist()
    seen.hidden[:, 12:], seen.confidence[12:] = torch.nan, np.nan
    assert rule.step(canvas, seen).commit.tolist() == before != sorted(before)


@MODELS
@pytest.mark.parametrize(("length", "window", "limit"), [(1, 128, 4), (16, 5, 3), (40, 8, 2), (23, 128, 16)])
def test_one_controller_commits_one_to_k_inside_any_window_at_any_length(model, length, window, limit):
    decoded = run(model, length, theta=0.3, window=window, max_commits=limit)
    steps = np.array(decoded.commit_steps)
    assert backbone(model).info.mask_id not in decoded.ids
    assert decoded.counts.get("accepted", 0) + decoded.counts.get("fallbacks", 0) == length
    for step in range(decoded.steps):
        committed, leftmost_mask = np.flatnonzero(steps == step), np.flatnonzero(steps >= step)[0]
        assert 1 <= len(committed) <= limit
        assert committed.max() < leftmost_mask + window


@MODELS
def test_an_unreachable_theta_takes_a_step_for_each_position(model):
    decoded = run(model, theta=1.01)
    assert (decoded.steps, decoded.counts) == (16, {"fallbacks": 16})


@MODELS
def test_a_window_of_one_is_plain_decoding_from_left_to_right(model):
    decoded = run(model, theta=0, window=1)
    assert decoded.commit_steps == list(range(16))
    assert decoded.ids == decode(model, PROMPT, "quota", block=1).ids


def test_blocks_make_no_difference():
    assert run("llada", recipe={"block": 4}, theta=0.3).commit_steps == run("llada", theta=0.3).commit_steps


@MODELS
def test_a_decode_does_not_depend_on_the_batch(model):
    rule = {"name": "tracelock", "theta": 0.3, "window": 6}
    requests = [request(PROMPT[:size], rule, part=untrained(model)) for size in (1, 4)]
    together = list(Engine(backbone(model)).decode([*requests, request(PROMPT, "quota")]))
    assert together[1].ids == run(model, theta=0.3, window=6).ids


def test_a_cache_is_refused():
    with pytest.raises(UserError, match="Set `cache` to none"):
        run("llada", recipe={"cache": "prefix"})


def test_a_part_without_its_controller_is_refused():
    with pytest.raises(UserError, match="no whole TRACELOCK controller"):
        decode("llada", PROMPT, "tracelock", part=replace(untrained("llada"), tensors={}))


def test_the_rule_and_its_fitter_load_without_torch():
    code = "import sys, maskfront_workloads.rules.tracelock; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"

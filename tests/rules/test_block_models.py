"""Which methods run on block models, what they see there, and the rules that only those models have."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import maskfront
from maskfront import plugins
from maskfront.backbones.residuals import residuals
from maskfront.engine.engine import Engine
from maskfront.engine.request import DecodeError
from maskfront.errors import UserError
from maskfront.fitting import Workbench
from maskfront.methods import Look, Move, Recipe, Rule
from maskfront_workloads.rules.learn2pd import Learn2PDFitter
from maskfront_workloads.rules.tracelock import TraceLockFitter
from maskfront_workloads.steering import SteeringFitter
from tests.models import DEVICE, GOLDEN, backbone, decode, request
from tests.rules.bench import PROMPT, commits, path

pytestmark = pytest.mark.slow

MASKING = ["sdar", "llada2", "nemotron"]
WHOLE_CANVAS = {"dream", "mdlm", "sedd", "prophet"}


def refused_rules(model):
    recipes = {
        name: Recipe(rule=name, guidance="focore" if name == "focore_a" else None)
        for name in plugins.names("rules")
    }
    conflicts = {name: recipe.conflict(backbone(model).info) for name, recipe in recipes.items()}
    assert all(
        message.startswith(name) and "is not defined for" in message
        for name, message in conflicts.items()
        if message
    )
    return {name for name, message in conflicts.items() if message}


def test_what_is_not_defined_is_refused_by_name():
    assert refused_rules("llada") == {"edit", "renoise", "self_speculate"}
    assert refused_rules("sdar") == refused_rules("llada2") == {*WHOLE_CANVAS, "renoise", "self_speculate"}
    assert refused_rules("nemotron") == {*WHOLE_CANVAS, "renoise"}
    assert refused_rules("diffusion_gemma") == set(plugins.names("rules")) - {"renoise"}


@pytest.mark.parametrize(
    ("model", "recipe", "message"),
    [
        ("sdar", {"cache": "dual"}, "always has an exact cache"),
        ("sdar", {"rule": {"name": "learn2pd", "eos_cut": True}}, r"learn2pd\(eos_cut=True\) is not defined"),
        ("nemotron", {"rule": "self_speculate", "guidance": "focore"}, "combines with no `guidance`"),
        ("diffusion_gemma", {"block": 4}, "at most 32 steps"),
    ],
)
def test_a_recipe_that_does_not_suit_is_refused_before_the_weights_load(model, recipe, message):
    loaded = maskfront.load(str(GOLDEN / model))
    with pytest.raises(UserError, match=message):
        loaded.request(PROMPT, recipe)
    assert loaded._engine is None


@pytest.mark.parametrize(
    ("model", "folder", "label", "block"),
    [
        ("sdar", "SDAR-4B-Chat", "threshold(tau=0.85), block 4", 4),
        ("llada2", "LLaDA2.0-mini", "threshold(tau=0.95), block 32", 32),
        ("llada2", "LLaDA2.1-mini", "edit, block 32", 32),
        ("llada2", "LLaDA2_1-mini", "edit, block 32", 32),
        ("llada2", "LLaDA2-16B", "threshold(tau=0.95), block 32", 32),
        ("nemotron", "nemotron", "threshold, block 32", 32),
        ("diffusion_gemma", "gemma", "renoise, block 8, temperature 1", 8),
    ],
)
def test_without_a_recipe_a_model_decodes_as_its_authors_do(model, folder, label, block, tmp_path):
    (tmp_path / folder).mkdir()
    for file in (GOLDEN / model).iterdir():
        (tmp_path / folder / file.name).symlink_to(file)
    recipe = maskfront.load(str(tmp_path / folder)).preset().recipe
    assert (recipe.label, recipe.block) == (label, block)


@pytest.mark.parametrize("model", ["sdar", "llada2", "diffusion_gemma"])
def test_a_shorter_length_gives_the_start_of_a_longer_answer(model):
    rule = {"name": "renoise", "steps": 4} if model == "diffusion_gemma" else "threshold"
    longer = decode(model, PROMPT, rule, block=8, length=20).ids
    assert [decode(model, PROMPT, rule, block=8, length=n).ids for n in (1, 5, 11)] == [
        longer[:n] for n in (1, 5, 11)
    ]


@pytest.mark.parametrize("model", MASKING)
@pytest.mark.parametrize(
    ("rule", "guidance", "mechanisms"),
    [
        ({"name": "axon", "base": "threshold"}, None, {"gate_fired", "anchors"}),
        (
            {"name": "dawn", "tau_high": 0.8, "tau_low": 0.3, "tau_induce": 0.3},
            None,
            {"induced_commits", "conflicts"},
        ),
        ({"name": "asrd", "tau": 0.9, "k": 2, "beta": 1}, None, {"promoted", "guided_masks", "revoked"}),
        ({"name": "focore_a", "tau": 0.7, "c_min": 0.3}, "focore", {"guided_steps", "extra_commits"}),
        ({"name": "wino", "tau": 0.3}, None, {"revoked"}),
        ("saber", None, {"revoked"}),
    ],
    ids=["axon", "dawn", "asrd", "focore_a", "wino", "saber"],
)
def test_each_methods_mechanisms_act_within_a_block(model, rule, guidance, mechanisms):
    requests = [request(PROMPT[:size], rule, guidance=guidance, block=8, length=24) for size in (2, 5)]
    counts = sum((Counter(one.counts) for one in Engine(backbone(model)).decode(requests)), Counter())
    assert counts.keys() >= mechanisms


@pytest.mark.parametrize("model", MASKING)
def test_methods_that_are_switched_off_equal_their_base(model):
    plain = path(model, "quota", block=8)
    assert path(model, "quota", block=8, guidance={"name": "focore", "omega": 0}) == plain
    assert path(model, {"name": "edit", "tau": 1, "tau_edit": 1, "post_steps": 0}, block=8) == plain
    silent = {"name": "axon", "base": "threshold", "interventions": 0}
    assert path(model, silent, block=8) == path(model, "threshold", block=8)


@pytest.mark.parametrize("model", MASKING)
@pytest.mark.parametrize(
    ("fitter", "recipe", "mechanism"),
    [
        (
            TraceLockFitter(width=16, depth=1, heads=2, ff_width=16, updates=4, state_dim=8, diff_dim=4),
            {"rule": {"name": "tracelock", "theta": 0.01}},
            "accepted",
        ),
        (Learn2PDFitter(epochs=4), {"rule": {"name": "learn2pd", "theta": 0.01}}, "accepted"),
        (
            SteeringFitter(tokens=1, dict_size=32, k=4, steps=4, batch_size=32, samples=2),
            {"rule": "quota", "steering": {"attributes": {"pitch": "low"}, "strength": 30}},
            "steered_steps",
        ),
    ],
    ids=["tracelock", "learn2pd", "steering"],
)
def test_a_part_is_fitted_and_then_changes_the_decode(model, fitter, recipe, mechanism, tmp_path):
    net, rng = backbone(model), np.random.default_rng(0)
    texts = {"low": rng.integers(12, 50, (12, 9)).tolist(), "high": rng.integers(50, 99, (12, 9)).tolist()}
    prompts = [rng.integers(12, 99, size=3 + number % 4).tolist() for number in range(10)]
    bench = Workbench(
        net.info, DEVICE, prompts, 14, 8, 0, Engine(net).decode, tmp_path, texts={"pitch": texts}
    )
    part = fitter.fit(replace(bench, residuals=lambda ids, layer: iter(residuals(net, list(ids), layer))))
    (decoded,) = Engine(net).decode(
        [replace(request(PROMPT, block=8, part=part, **recipe), steering_part=part)]
    )
    assert decoded.counts[mechanism] > 0
    assert (decoded.ids, decoded.commit_steps) != path(model, "quota", block=8)[:2]


@pytest.mark.parametrize("block", [1, 2, 5, 32])
@pytest.mark.parametrize("length", [1, 7, 16])
def test_self_speculation_writes_the_autoregressive_text(block, length):
    speculated = decode(
        "nemotron", PROMPT, {"name": "self_speculate", "tau": 0.2}, block=block, length=length
    )
    assert speculated.ids == decode("nemotron", PROMPT, "quota", block=1, length=length).ids


def test_sampled_self_speculation_has_the_autoregressive_distribution():
    def second_tokens(rule, block):
        requests = (
            request(PROMPT, rule, block=block, length=2, temperature=0.5, seed=seed) for seed in range(400)
        )
        return (
            np.bincount([one.ids[1] for one in Engine(backbone("nemotron")).decode(requests)], minlength=160)
            / 400
        )

    plain, drafted = second_tokens("quota", 1), second_tokens("quota", 4)
    distances = [np.abs(one - plain).sum() / 2 for one in (second_tokens("self_speculate", 4), drafted)]
    assert distances[0] < 0.2 < distances[1]


def test_the_thresholds_floor():
    confidence = [0.2, 0.95, 0.5, 0.4]
    assert commits({"name": "threshold", "per_step": 3}, confidence) == {1, 2, 3}
    assert commits({"name": "threshold", "tau": 0.3, "per_step": 2}, confidence) == {1, 2, 3}
    assert "per_step" not in Recipe(rule="threshold").key


class ReadsThePrompt(Rule):
    def look(self, canvas):
        return Look(np.arange(canvas.block_end))


class RevokesFinishedText(Rule):
    def step(self, canvas, seen):
        return Move(canvas.masked, revoke=canvas.generated[: int(canvas.steps > 0)])


@pytest.mark.parametrize(
    ("rule", "message"),
    [(ReadsThePrompt(), "outside the block"), (RevokesFinishedText(), "a finished block")],
)
def test_a_rule_that_leaves_its_block_undeclared_fails_with_the_cause(rule, message):
    with pytest.raises(DecodeError, match=message):
        decode("sdar", PROMPT, rule)


def test_a_block_that_is_longer_than_the_model_is_refused():
    with pytest.raises(UserError, match="a block of 1024 does not fit the 320 positions"):
        maskfront.load("tiny-block").request("1+2", {"block": 1024, "length": 64})

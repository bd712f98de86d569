"""Every registered rule passes `maskfront.testing`, and rules with a fault do not."""

import itertools
from typing import ClassVar

import numpy as np
import pytest

from maskfront.engine.request import DecodeError
from maskfront.errors import UserError
from maskfront.methods import FittedRule, Look, Move, Needs, Part, Rule
from maskfront.testing import RuleConformance
from tests.models import DEVICE, GOLDEN, MASKED_RULES, backbone
from tests.rules.bench import PROMPT

CHECKS = [name for name in vars(RuleConformance) if name.startswith("test_")]


def suite(rule, **attributes):
    return type("Suite", (RuleConformance,), {"rule": rule, "device": DEVICE, **attributes})()


def run_all(tests):
    for check in CHECKS:
        getattr(tests, check)()


@pytest.mark.parametrize("name", MASKED_RULES)
@pytest.mark.slow
def test_a_registered_rule_conforms_on_tiny(name):
    run_all(suite(name, prompts=["shuffle CAFEB"], length=12, block=5))


@pytest.mark.parametrize(
    ("model", "rule", "guidance"),
    [
        ("llada", {"name": "wino", "tau": 0.5}, "focore"),
        ("dream", {"name": "asrd", "tau": 0.8, "beta": 1, "probe": "random"}, {"name": "cfg", "omega": 0.5}),
        ("dream", {"name": "saber", "variant": "dream"}, None),
    ],
    ids=["wino under focore", "asrd under cfg", "saber for dream"],
)
def test_a_rule_that_revokes_often_conforms(model, rule, guidance):
    run_all(suite(rule, guidance=guidance, model=str(GOLDEN / model), length=10, prompts=[PROMPT]))


@pytest.mark.parametrize(
    ("model", "rule", "guidance"),
    [
        ("mdlm", "mdlm", {"name": "cfg", "omega": 0.5}),
        ("mdlm", {"name": "wino", "tau": 0.1}, None),
        ("sedd", "mdlm", None),
        ("sedd", {"name": "sedd", "predictor": "euler"}, {"name": "cfg", "omega": 0.5}),
        ("sedd", "sedd", "focore"),
        ("sedd", {"name": "threshold", "tau": 0.2}, None),
    ],
    ids=str,
)
def test_rules_conform_on_mdlm_and_sedd(model, rule, guidance):
    run_all(suite(rule, guidance=guidance, model=str(GOLDEN / model), length=10, prompts=[PROMPT[:3]]))


@pytest.mark.parametrize(
    ("model", "rule", "guidance"),
    [
        ("sdar", {"name": "axon", "gate": "pace"}, None),
        ("sdar", {"name": "asrd", "tau": 0.5, "beta": 1}, {"name": "cfg", "omega": 0.5}),
        ("sdar", {"name": "wino", "tau": 0.3}, "focore"),
        ("sdar", "saber", None),
        ("llada2", {"name": "edit", "tau": 0.5, "tau_edit": 0.2}, None),
        ("nemotron", {"name": "edit", "tau": 0.5, "tau_edit": 0.2, "post_steps": 2}, "focore"),
        ("nemotron", {"name": "saber"}, None),
        ("nemotron", {"name": "klass", "tau": 0.2}, None),
        ("nemotron", {"name": "self_speculate", "tau": 0.3}, None),
        ("diffusion_gemma", {"name": "renoise", "steps": 4}, None),
    ],
    ids=str,
)
@pytest.mark.slow
def test_rules_conform_on_block_models(model, rule, guidance):
    run_all(suite(rule, guidance=guidance, model=str(GOLDEN / model), length=10, block=4, prompts=[PROMPT]))


class NeverEnds(Rule):
    def step(self, canvas, seen):
        return Move(canvas.masked, revoke=canvas.masked)


class RewritesThePrompt(Rule):
    def step(self, canvas, seen):
        canvas.write(canvas.prompt[:1], canvas.backbone.info.end_ids[0])
        return Move(canvas.masked)


class CountsInSecret(Rule):
    def step(self, canvas, seen):
        canvas.count("surprises")
        return Move(canvas.masked)


class HasItsOwnDice(Rule):
    dice: ClassVar = np.random.default_rng(0)

    def step(self, canvas, seen):
        return Move(self.dice.permutation(canvas.masked)[:3])


class DrawsWithoutSaying(Rule):
    def step(self, canvas, seen):
        return Move(canvas.rng.permutation(canvas.masked)[:3])


class SharesItsState(Rule):
    clock: ClassVar = itertools.count()

    def start(self, canvas):
        type(self).clock = itertools.count()

    def step(self, canvas, seen):
        return Move(canvas.masked[: 1 + next(self.clock)])


class RevokesWithoutSaying(Rule):
    def step(self, canvas, seen):
        if canvas.step == 1:
            return Move(canvas.masked[1:], revoke=canvas.visible_in(canvas.block))
        return Move(canvas.masked[:-1] if canvas.step == 0 else canvas.masked)


@pytest.mark.parametrize(
    ("rule", "check", "complaint"),
    [
        (NeverEnds, "test_ends_without_the_backstop", "had to step in"),
        (RewritesThePrompt, "test_leaves_the_prompt_alone", "not generated"),
        (CountsInSecret, "test_counts_only_declared_mechanisms", "surprises"),
        (HasItsOwnDice, "test_repeats_under_a_seed", "canvas.rng"),
        (HasItsOwnDice, "test_does_not_depend_on_the_memo", "memo"),
        (DrawsWithoutSaying, "test_ignores_the_seed_unless_it_declares_randomness", "Needs.randomness"),
        (SharesItsState, "test_does_not_depend_on_the_batch", "in a batch"),
        (RevokesWithoutSaying, "test_never_changes_settled_text", "promised"),
        (RevokesWithoutSaying, "test_stopping_early_gives_the_same_text", "must define `settled`"),
    ],
)
def test_a_fault_is_caught_by_its_own_check(rule, check, complaint):
    tests = suite(rule(), model=str(GOLDEN / "llada"), length=2 if rule is NeverEnds else 8)
    with pytest.raises(AssertionError, match=complaint):
        getattr(tests, check)()


def test_a_reach_that_is_declared_too_narrow_is_caught():
    class ReadsThePrompt(Rule):
        def look(self, canvas):
            return Look(np.union1d(canvas.prompt, canvas.masked))

        def step(self, canvas, seen):
            return Move(canvas.masked[:4])

    with pytest.raises(DecodeError, match=r"Needs\.reach"):
        run_all(suite(ReadsThePrompt(), model=str(GOLDEN / "llada")))


def test_a_rule_that_cannot_run_on_the_model_fails_with_the_reason():
    with pytest.raises(AssertionError, match="shifted logits"):
        run_all(suite("wino", model=str(GOLDEN / "dream")))


class Strides(FittedRule):
    @property
    def needs(self):
        return Needs(part="stride")

    def step(self, canvas, seen):
        return Move(canvas.masked[: canvas.part.config["stride"]])


def test_a_fitted_rule_gets_the_part_that_it_is_given(tmp_path):
    model, path = str(GOLDEN / "llada"), tmp_path / "stride.safetensors"
    part = Part("stride", backbone("llada").info.identity, {"unused": np.zeros(1)}, {"stride": 8})
    part.save(path)
    for tests in (suite(Strides(), part=part), suite(Strides(), part=path), suite(Strides(part=str(path)))):
        type(tests).model = model
        tests.test_leaves_no_mask()
    with pytest.raises(UserError, match=r"parts.stride\.safetensors"):
        suite(Strides(), model=model).test_leaves_no_mask()

from dataclasses import replace

import numpy as np
import pytest

from maskfront import plugins
from maskfront.engine.engine import Engine
from maskfront.errors import UserError
from maskfront.methods import Canvas, Recipe
from maskfront.model import Model
from maskfront_workloads.steering.learnt import Learnt
from tests.models import MASKED_RULES, backbone, request
from tests.steering.parts import random_part

PROMPT = [5, 9, 12, 7]
WARM, BOTH = {"tone": "warm"}, {"tone": "warm", "topic": "sky"}


def steered(steering, part, rule="quota", **recipe):
    return replace(request(PROMPT, rule, steering=steering, **recipe), steering_part=part)


def outputs(model, *requests, memo_bytes=0):
    return [decoded.ids for decoded in Engine(backbone(model), memo_bytes=memo_bytes).decode(requests)]


def pushes(steering, part, length=8):
    """The vector of each step, with one token filled a step."""
    canvas = Canvas(backbone("llada"), PROMPT, length, length, steering_part=part)
    method, vectors = Recipe(steering=steering).steering.begin(canvas), []
    for position in canvas.generated:
        nudge = method.nudge(canvas)
        vectors.append(nudge.vector if nudge else np.zeros(canvas.backbone.info.width))
        canvas.write(np.array([position]), 3)
    return np.array(vectors)


@pytest.fixture(scope="module")
def part():
    return random_part(backbone("llada").info)


@pytest.mark.parametrize("model", ["llada", "dream", "mdlm", "sedd"])
@pytest.mark.parametrize("name", plugins.names("steering"))
def test_strength_0_is_unsteered_decoding_and_more_moves_the_output(model, name):
    part = random_part(backbone(model).info)
    idle, strong = (steered({"name": name, "attributes": BOTH, "strength": s}, part) for s in (0, 30))
    plain, at_zero, pushed = outputs(model, request(PROMPT, "quota"), idle, strong)
    assert at_zero == plain != pushed


def test_the_push_is_the_weighted_sum_of_the_selected_columns(part):
    aims = Learnt.of(part).aims(BOTH, 7)
    strongest = max(aim.effect for aim in aims.values())
    expected = sum(
        np.outer(
            aim.commitment_J / aim.commitment_J.max() * strongest / aim.effect, aim.gaps_N @ aim.columns_ND
        )
        for aim in aims.values()
    )
    found = pushes({"attributes": BOTH, "strength": 2, "n_features": 7, "w_min": 0}, part)
    assert aims["tone"].effect < strongest / 2
    assert found == pytest.approx(2 * expected, abs=1e-4)


@pytest.mark.parametrize("count", [4, 64])
def test_without_suppression_only_the_features_that_favour_the_target_are_pushed(part, count):
    gaps = part.tensors["gaps"][0]
    best = [feature for feature in np.argsort(-gaps)[:count] if gaps[feature] > 0]
    steering = {
        "attributes": WARM,
        "strength": 1,
        "schedule": "uniform",
        "n_features": count,
        "suppress": False,
    }
    assert pushes(steering, part)[0] == pytest.approx(gaps[best] @ part.tensors["columns"][best], abs=1e-4)


def test_a_flat_profile_with_a_ratio_of_1_is_the_uniform_baseline():
    flat = random_part(backbone("llada").info, activation=np.arange(8))
    uniform = pushes({"attributes": BOTH, "schedule": "uniform"}, flat)
    assert pushes({"attributes": BOTH, "r_min": 1}, flat) == pytest.approx(uniform, abs=1e-4)
    assert pushes({"attributes": BOTH}, flat) != pytest.approx(uniform, abs=1e-4)


def test_with_a_variance_profile_each_target_is_pushed_by_the_root_of_its_own():
    variance = [[16, 4, 1, 0], [0, 0, 1, 4], [0, 0, 0, 0], [1, 1, 1, 1], [1, 1, 1, 1]]
    part = random_part(backbone("llada").info, activation=[0, 0, 1, 1], variance=variance)
    for targets, expected in [
        (WARM, [1, 0.5, 0.25, 0]),
        ({"tone": "cold"}, [0, 0, 0.5, 1]),
        ({"topic": "sea"}, [1, 1, 1, 1]),
    ]:
        uniform = pushes({"attributes": targets, "schedule": "uniform"}, part, length=4)
        found = pushes({"attributes": targets}, part, length=4)
        assert found == pytest.approx(np.array(expected)[:, None] * uniform, abs=1e-4)
    timetable = Recipe(steering={"attributes": WARM}).steering.timetables(part)["tone"]
    assert timetable.commitment == pytest.approx(np.array(variance[0]) / 21)


def test_the_baselines_push_as_hard_as_the_features_do_at_every_step(part):
    size = np.linalg.norm(pushes({"attributes": WARM, "schedule": "uniform"}, part), axis=1)
    for name in ("contrastive", "probe", "pca"):
        found = pushes({"name": name, "attributes": WARM}, part)
        assert found == pytest.approx(np.outer(size, part.tensors[name][0]), abs=1e-4)


def test_steps_in_bins_without_weight_are_the_unsteered_steps():
    late = random_part(backbone("llada").info, activation=[0, 0, 0, 1])
    frames = {"plain": [], "steered": []}
    Engine(backbone("llada")).watch(request(PROMPT, "quota"), frames["plain"].append)
    decoded = Engine(backbone("llada")).watch(
        steered({"attributes": WARM, "strength": 30}, late), frames["steered"].append
    )
    assert frames["steered"][:8] == frames["plain"][:8]
    assert frames["steered"][8] != frames["plain"][8]
    assert decoded.counts["steered_steps"] == 8


def test_the_order_of_the_attributes_does_not_matter(part):
    one, other = {"attributes": BOTH}, {"attributes": dict(reversed(BOTH.items()))}
    assert Recipe(steering=one).key == Recipe(steering=other).key
    assert np.array_equal(pushes(one, part), pushes(other, part))


def test_steered_and_unsteered_share_a_batch_and_a_memo_without_touching_each_other(part):
    requests = [
        request(PROMPT, "quota"),
        *(steered({"attributes": targets, "strength": 8}, part) for targets in (WARM, BOTH)),
        steered(
            {"attributes": WARM, "strength": 8},
            part,
            cache="dual",
            block=4,
            guidance={"name": "cfg", "omega": 1},
        ),
    ]
    alone = [outputs("llada", one)[0] for one in requests]
    assert len(set(map(tuple, alone))) == len(alone)
    assert outputs("llada", *requests) == outputs("llada", *requests, memo_bytes=1 << 24) == alone


@pytest.mark.parametrize("rule", MASKED_RULES)
def test_steering_combines_with_every_rule(rule):
    model = Model("tiny")
    recipe = {
        "rule": rule,
        "length": 8,
        "stop_at_eos": False,
        "guidance": "focore" if "focore" in rule else None,
    }
    plain = model.request("shuffle CAFE", recipe)
    steering = Recipe(steering={"attributes": WARM, "strength": 30, "schedule": "uniform"}).steering
    pushed = replace(
        plain,
        recipe=plain.recipe.model_copy(update={"steering": steering}),
        steering_part=random_part(model.description.info),
    )
    before, after = outputs("tiny", plain, pushed)
    assert before != after


@pytest.mark.parametrize(
    ("attributes", "phrase"),
    [({}, "no target"), ({"tones": "warm"}, "'tone'"), ({"tone": "wram"}, "'warm'")],
)
def test_a_target_that_the_part_lacks_is_refused(part, attributes, phrase):
    with pytest.raises(UserError, match=phrase):
        outputs("llada", steered({"attributes": attributes}, part))


def test_steering_without_its_part_says_how_to_fit_one():
    with pytest.raises(UserError, match="maskfront fit steering"):
        outputs("llada", steered({"attributes": WARM}, None))

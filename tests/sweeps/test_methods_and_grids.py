"""`aim: methods` and `sampler: grid`, on a fake `Backend` whose recipes behave as each test sets."""

import json
from itertools import product
from random import Random
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import maskfront
from maskfront.backbones.description import describe
from maskfront.config.spec import read_spec
from maskfront.engine.request import DecodeError
from maskfront.methods import Recipe
from maskfront.records.ablations import ablations
from maskfront.records.folder import SweepFolder
from maskfront.records.front import GridCell
from maskfront.records.rows import Trial
from maskfront.search.grid import cells
from maskfront.search.space import Space
from maskfront.sweeps.planning.planner import make_plan
from tests.commands import assert_refused, sets
from tests.histories.fakes import without_ray
from tests.records.conftest import empty_store, home  # noqa: F401
from tests.sweeps.scripted import Scripted

pytestmark = pytest.mark.slow

SEARCH = 48
TAUS = "{low: 0.5, high: 0.9, step: 0.2}"


@pytest.fixture
def spec(scripted_spec):
    space = {"rule": {"threshold": {}, "eb": {"order": "entropy"}, "factor": {"strict": False}}}
    return scripted_spec | {"space": space}


def three_kinds(rule):
    """`threshold` is fast down to a cliff, `eb` is sound but slower than the baseline, `factor` is poor."""
    if rule.name == "threshold":
        return round(100 * rule.tau) / 8, 0.5 * (rule.tau < 0.7)
    return (20, 0) if rule.name == "eb" else (2, 0.3 + min(0.6, rule.factor / 3))


def result(tmp_path):
    folder = SweepFolder(tmp_path / "out")
    return folder.front(), folder.trials()


def test_each_method_has_the_same_budget_and_its_own_best_is_confirmed(command, tmp_path):
    printed = command(three_kinds, *sets(aim="methods")).stdout
    front, trials = result(tmp_path)
    best = {point.method: point for point in front.front}
    assert {name: point.verdict for name, point in best.items()} == {
        "threshold": "confirmed",
        "eb": "confirmed",
        "factor": "worse",
    }
    assert 0.7 <= best["threshold"].recipe["rule"]["tau"] < 0.85
    assert best["factor"].recipe["rule"]["factor"] < 1  # Tuned for quality, as it never reaches the margin.
    assert front.recommended == best["threshold"]
    assert all(point.items is None for point in front.front)
    assert all(5 * SEARCH < method.decodes <= 6 * SEARCH for method in front.methods)
    stopped = [trial for trial in trials if trial.status == "stopped"]
    assert {trial.method for trial in stopped} >= {"threshold", "factor"}
    assert all(one.stopped_by is None or trials[one.stopped_by].method == one.method for one in stopped)
    assert "Each row is a method's best" in printed


def test_a_budget_of_trials_is_shared_and_the_folder_keeps_its_aim(command, tmp_path):
    command(three_kinds, *sets(aim="methods", budget__trials=8))
    assert [method.trials for method in result(tmp_path)[0].methods] == [2, 2, 2]
    command(three_kinds, *sets(budget__trials=13))
    assert [method.trials for method in result(tmp_path)[0].methods] == [4, 4, 4]


def test_a_method_is_a_rule_with_its_guidance_and_may_be_the_baseline(command, tmp_path):
    space = "{rule: {quota: {}, threshold: {tau: 0.9}}, guidance: [none, cfg]}"
    overrides = sets(aim="methods", space=space, budget__trials=9)
    forecast = command(None, *overrides, "--dry-run").stdout
    assert "quota, quota+cfg, threshold, threshold+cfg; up to 2 trials each" in forecast
    command(three_kinds, *overrides)
    front, _ = result(tmp_path)
    assert len({point.method for point in front.front}) == len(front.front) == 4
    assert all(("guidance" in point.recipe) == point.method.endswith("+cfg") for point in front.front)


def test_a_method_whose_best_fails_gets_its_next_fastest(spec, tmp_path):
    class FailsWhenTimed(Scripted):
        async def measure(self, requests, warm_for=None):
            if any(getattr(one.recipe.rule, "tau", None) == 0.7 for one in requests):
                raise DecodeError("broken")
            return await super().measure(requests)

    spec |= {"aim": "methods", "sampler": "grid", "space": {"rule": {"threshold": {"tau": [0.9, 0.8, 0.7]}}}}
    with without_ray(FailsWhenTimed(three_kinds), Random(0)), pytest.warns(UserWarning, match="broken"):
        front = maskfront.sweep(spec, out=tmp_path / "out", progress=False)
    assert [point.recipe["rule"]["tau"] for point in front.front] == [0.8]


def test_a_method_that_always_fails_is_named_and_stops_no_other(command, tmp_path):
    def behave(rule):
        if rule.name == "eb":
            raise DecodeError("broken")
        return three_kinds(rule)

    command(behave, *sets(aim="methods", budget__trials=31, space="{rule: {eb: {}, threshold: {tau: 0.9}}}"))
    front, _ = result(tmp_path)
    assert [point.method for point in front.front] == ["threshold"]
    assert "no result: eb." in " ".join(front.warnings)


def test_a_method_that_is_added_late_is_not_said_to_have_had_an_equal_budget(command, tmp_path):
    command(three_kinds, *sets(aim="methods", budget__trials=5, space="{rule: [threshold]}", finalists=2))
    assert not [text for text in result(tmp_path)[0].warnings if "equal share" in text or "finalists" in text]
    command(three_kinds, *sets(budget__trials=5, finalists=2))
    warnings = " ".join(result(tmp_path)[0].warnings)
    assert "gave threshold more than an equal share" in warnings
    assert "the best of all 3 methods" in warnings


def test_a_guidance_that_is_in_no_method_is_named(spec, tmp_path):
    spec |= {"aim": "methods", "space": {"rule": "eb", "guidance": ["none", "focore"], "cache": "dual"}}
    with pytest.warns(UserWarning, match="space.guidance.focore: it acts in no recipe"):
        assert list(make_plan(read_spec(spec), tmp_path / "out").methods) == ["eb"]


def test_a_tuned_rule_under_a_default_guidance_is_no_default(spec, tmp_path):
    spec |= {"sampler": "grid", "space": {"rule": {"threshold": {"tau": [0.5, 0.9]}}, "guidance": "focore"}}
    plan = make_plan(read_spec(spec), tmp_path / "out")
    assert [plan.space.is_default(one, plan.model.info) for one in plan.first] == [False, True]


def curves(cells, parameter):
    """Of cells that are given as their values and quality."""
    grid = [GridCell(values=values, trial=number) for number, (values, _) in enumerate(cells)]
    trials = [
        Trial(number, "{}", "search", "complete", figures={"quality": quality})
        for number, (_, quality) in enumerate(cells)
    ]
    found = ablations(SimpleNamespace(grid=grid, objectives=[], constraints=[]), trials)
    (ablation,) = (one for one in found if one.parameter == parameter)
    return {one.label: dict(zip(one.values, one.metrics["quality"], strict=True)) for one in ablation.curves}


def test_a_strength_of_zero_lies_on_the_curve_of_each_idle_parameter():
    omega, k = "guidance.focore.omega", "guidance.focore.k"
    cells = [({omega: 0}, 0.5), ({omega: 1, k: 2}, 0.6), ({omega: 1, k: 4}, 0.7)]
    assert curves(cells, omega) == {"k 2": {0: 0.5, 1: 0.6}, "k 4": {0: 0.5, 1: 0.7}}


def test_a_missing_cell_is_no_effect_in_an_averaged_curve():
    cells = [({"block": block, "length": n}, n) for block in (4, 8) for n in range(10)]
    assert curves(cells[:-1], "block") == {"": {4: 4, 8: 4}}


def test_a_grid_runs_every_cell_in_full_and_leaves_other_parameters_at_their_defaults(command, tmp_path):
    space = f"{{block: [8, 16], rule: {{threshold: {{tau: {TAUS}}}, eb: {{}}}}}}"
    assert command(three_kinds, *sets(sampler="grid", space=space)).returncode == 0
    front, trials = result(tmp_path)
    assert (front.aim, len(trials), {trial.status for trial in trials}) == ("front", 9, {"complete"})
    block, tau = sorted(ablations(front, trials), key=lambda ablation: ablation.parameter)
    assert [(curve.label, curve.values) for curve in tau.curves] == [
        ("block 8", [0.5, 0.7, 0.9]),
        ("block 16", [0.5, 0.7, 0.9]),
    ]
    quality = tau.curves[0].metrics["quality"]
    assert quality[0] < 0.7 < quality[1] == quality[2]
    assert len(block.curves) == 4

    wider = space.replace("0.2", "0.1")
    command(three_kinds, *sets(sampler="grid", space=wider))
    assert len(result(tmp_path)[1]) == 13


@pytest.mark.parametrize("aim", ["front", "methods"])
def test_a_strength_of_zero_is_a_point_of_its_curve_and_may_win(spec, tmp_path, aim):
    spec["aim"] = aim
    spec["space"] = {"rule": "threshold", "guidance": {"cfg": {"omega": [0, 1]}}}
    with without_ray(Scripted(three_kinds), Random(0)):
        front = maskfront.sweep(spec, out=tmp_path / "out", sampler="grid", progress=False)
    (ablation,) = ablations(*result(tmp_path))
    assert (ablation.parameter, ablation.curves[0].values) == ("guidance.cfg.omega", [0, 1])
    assert front.grid[0].trial in [point.trial for point in front.front]


def test_the_python_call_has_the_aims_sampler_as_the_command_does(spec, tmp_path):
    with without_ray(Scripted(three_kinds), Random(0)):
        maskfront.sweep(spec, out=tmp_path / "out", overrides=["budget.trials=5"], progress=False)
    assert SweepFolder(tmp_path / "out").manifest().search == {"sampler": "edge"}


@given(
    taus=st.lists(st.sampled_from([0.5, 0.6, 0.9]), min_size=1, unique=True),
    gammas=st.lists(st.sampled_from([0.1, 1.0]), min_size=1, unique=True),
    blocks=st.lists(st.sampled_from([4, 8, 16]), min_size=1, unique=True),
)
def test_the_cells_are_the_product_within_each_rule(taus, gammas, blocks):
    given = {"block": blocks, "rule": {"threshold": {"tau": taus}, "eb": {"gamma": gammas}}}
    found = cells(Space(given, Recipe(length=16), is_grid=True), describe("tiny").info)
    seen = [(getattr(one.rule, "tau", None) or one.rule.gamma, one.block) for _, one in found]
    assert seen == [(value, block) for values in (taus, gammas) for block, value in product(blocks, values)]


@pytest.mark.parametrize(
    ("span", "values"),
    [
        ({"low": 0.1, "high": 0.7, "step": 0.2}, (0.1, 0.3, 0.5, 0.7)),
        ({"low": 0.01, "high": 1, "step": 10, "log": True}, (0.01, 0.1, 1)),
    ],
)
def test_a_range_with_a_step_is_the_list_of_its_values(spec, tmp_path, span, values):
    plan = make_plan(read_spec(spec | {"space": {"rule": {"eb": {"gamma": span}}}}), tmp_path / "out")
    assert plan.space.rules.by_name["eb"]["gamma"].values == values


def of_threshold(tau):
    return {"sampler": "grid", "space": f"{{rule: {{threshold: {{tau: {tau}}}}}}}"}


@pytest.mark.parametrize(
    ("overrides", "phrase"),
    [
        (of_threshold("{low: 0.5, high: 0.9}"), "space.rule.threshold.tau: a grid needs the range's `step`"),
        (of_threshold("{low: 0.5, high: 0.9, step: 0.3}"), "Set `high` to 0.8 or 1.1"),
        (of_threshold("{low: 0.5, high: 0.9, step: 0.00001}"), "over 1,000 values"),
        (of_threshold(TAUS) | {"racing": "true"}, "racing: a grid runs its own cells"),
        (of_threshold(TAUS) | {"budget__trials": 2}, "a grid runs all its 4 recipes"),
        ({"sampler": "grid", "space": "{rule: quota, guidance: [none, cfg]}"}, "acts in no cell"),
        (
            {"sampler": "grid", "space": json.dumps({"length": [*range(1, 101)], "block": [*range(1, 101)]})},
            "5,000 cells",
        ),
        ({"aim": "methods", "space": "{rule: eb, guidance: {cfg: {omega: 0}}}"}, "acts in no recipe"),
        ({"aim": "methods", "budget__trials": 3}, "Give at least 4,"),
        (
            {"aim": "methods", "scheduler": "ray.tune.schedulers:ASHAScheduler"},
            "one method would stop another",
        ),
    ],
)
def test_what_cannot_be_honoured_is_refused(command, overrides, phrase):
    assert_refused(command(None, *sets(**overrides)), phrase)


def test_a_method_that_is_poor_at_its_defaults_is_tuned_towards_slower_settings(command, tmp_path):
    def sound_only_when_slow(rule):
        return 1 + round(40 * rule.tau**8), min(0.9, 6 * max(0, 0.97 - rule.tau))

    command(sound_only_when_slow, *sets(aim="methods", space="{rule: threshold}"))
    (best,) = result(tmp_path)[0].front
    assert (best.verdict, best.recipe["rule"]["tau"] > 0.95) == ("confirmed", True)

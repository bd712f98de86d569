"""What a sweep spends, concludes and says, on a fake `Backend` whose recipes behave as each test sets."""

import json
import sys
from random import Random

import pytest

import maskfront
from maskfront.config.spec import read_spec
from maskfront.records.folder import SweepFolder
from maskfront.records.report.finalists import finalists
from maskfront.sweeps.planning.planner import make_plan
from tests.commands import assert_refused, run, sets
from tests.histories.fakes import without_ray
from tests.sweeps.scripted import Scripted

pytestmark = pytest.mark.slow


@pytest.fixture
def spec(scripted_spec):
    return scripted_spec | {"aim": "front"}


def by_tau(eb, **taus):
    return lambda rule: eb if rule.name == "eb" else taus[f"at{round(10 * rule.tau)}"]


TUNING_PAYS = by_tau(eb=(6, 0), at9=(8, 0), at8=(4, 0), at5=(2, 0.6))


def test_the_gain_is_over_the_best_default_though_that_is_no_finalist(command, tmp_path):
    lines = command(TUNING_PAYS, *sets(constraints="{latency_p95: {max: 1}}")).stdout.splitlines()
    front = SweepFolder(tmp_path / "out").front()
    assert (front.best_default.label, front.gain_over_defaults) == ("eb", pytest.approx(1.5))
    assert front.best_default.trial not in [point.trial for point in front.points]
    assert lines[-3].startswith("Tuning made it 1.50 times as fast")
    heads, _, *rows = (line.split() for line in lines[:5])
    assert "p95" in heads
    assert rows[0][:2] == ["use", str(front.recommended.trial)]
    assert [row[-2] for row in rows] == ["confirmed", "baseline", "worse"]


def test_no_gain_is_said_too(command):
    result = command(by_tau(eb=(3, 0), at9=(8, 0), at8=(4, 0), at5=(2, 0.6)))
    assert "Tuning gained nothing: the recommendation is a method at its defaults." in result.stdout


def test_a_default_beyond_the_margin_is_passed_over(command):
    front = json.loads(command(by_tau(eb=(5, 0.1), at9=(8, 0), at8=(4, 0), at5=(2, 0.6)), "--json").stdout)
    assert (front["best_default"]["label"], front["gain_over_defaults"]) == ("threshold", pytest.approx(2))


def test_a_finalist_after_the_first_failure_is_not_tested_and_promised_nothing(command):
    result = command(by_tau(eb=(9, 0), at9=(8, 0.06), at8=(4, 0.13), at5=(2, 0.6)))
    (row,) = (line for line in result.stdout.splitlines() if line.endswith("threshold(tau=0.8)"))
    assert "not tested" in row
    assert "settle" not in row
    assert "the tests stop at the first failure" in result.stdout


def test_without_a_holdout_the_table_and_the_report_both_say_not_tested(command, tmp_path):
    assert "not tested" in command(TUNING_PAYS, *sets(items__holdout=0)).stdout
    rows = finalists(SweepFolder(tmp_path / "out").front())
    assert {row.verdict for row in rows} == {"baseline", "not tested"}


def test_eval_confirms_a_good_recipe_that_follows_a_bad_one(spec, tmp_path):
    recipes = [
        "{length: 16}",
        *(f"{{rule: {{name: threshold, tau: {tau}}}, length: 16}}" for tau in (0.5, 0.8)),
    ]
    given = [f"--recipe={recipe}" for recipe in recipes]
    with without_ray(Scripted(TUNING_PAYS), Random(0)):
        task = json.dumps(spec["task"])
        result = run("eval", "--model", "tiny", "--task", task, *given, "--out", tmp_path / "out", "--json")
    assert json.loads(result.stdout)["recommended"]["recipe"]["rule"]["tau"] == 0.8


@pytest.mark.parametrize("cap", [1, 200, 500])
def test_the_search_keeps_within_its_decodes_and_uses_most_of_them(command, tmp_path, cap):
    settings = sets(space="{rule: threshold}", budget__decodes=cap)
    assert command(lambda rule: (int(16 * rule.tau), 1 - rule.tau), *settings).returncode == 0
    folder = SweepFolder(tmp_path / "out")
    decodes = sum(len(folder.outputs(trial.trial, "search")) for trial in folder.trials())
    assert cap - 48 < decodes <= max(cap, 48)


def test_the_holdout_is_planned_from_the_disagreement_that_the_search_has_seen(command):
    def forecast():
        return json.loads(command(None, "--dry-run", "--json", *sets(margin=0.01)).stdout)

    assert (forecast()["holdout_needed"], forecast()["is_disagreement_seen"]) == (9292, False)
    command(TUNING_PAYS)
    assert forecast()["disagreement"] == pytest.approx(1 / 49)
    assert forecast()["holdout_needed"] < 1500


def test_the_forecast_counts_the_repeats_of_a_space_that_samples_beside_a_greedy_baseline(command):
    settings = sets(repeats=8, space__temperature=0.7, budget__trials=5)
    assert json.loads(command(None, "--dry-run", "--json", *settings).stdout)["search_decodes"] == 5 * 8 * 48


def test_a_margin_of_0_is_refused_unless_the_best_recipe_is_sought(command):
    assert_refused(command(None, *sets(margin=0)), "margin: 0", "100 held-out items")
    assert command(None, "--dry-run", *sets(margin=0, recommend="best")).returncode == 0


def test_a_wide_margin_and_a_budget_too_small_for_the_defaults_are_warned_of():
    result = run("sweep", "--dry-run", *sets(margin="null", items__holdout=16, budget__trials=8))
    assert "16 held-out items can confirm a recipe only within 32 points" in result.stderr
    assert "A budget of 8 trials tunes nothing" in result.stderr


def test_the_likeliest_rules_go_first_and_each_starts_at_its_defaults():
    plan = make_plan(read_spec("demo"), None)
    assert [recipe.rule.name for recipe in plan.first[:3]] == ["threshold", "eb", "factor"]
    (axon,) = (recipe for recipe in plan.first if recipe.rule.name == "axon")
    assert plan.space.is_default(axon, plan.model.info)
    moved = make_plan(read_spec("demo", ["space.rule={threshold: {tau: 0.7}}"]), None)
    assert not moved.space.is_default(moved.first[0], moved.model.info)


def test_idle_mechanisms_are_warned_of_only_for_rules_that_the_user_named(command):
    def behave(rule):
        return (4 if rule.name == "threshold" else 9), 0

    assert "In no trial of axon" not in command(behave, *sets(space__rule="all", budget__trials=8)).stderr
    assert (
        "In no trial of axon"
        in command(behave, *sets(space__rule="[threshold, axon]", budget__trials=8)).stderr
    )


@pytest.mark.parametrize("progress", [True, False])
def test_python_shows_progress_on_stderr(spec, tmp_path, capsys, progress):
    with without_ray(Scripted(TUNING_PAYS), Random(0)):
        maskfront.sweep(spec, out=tmp_path / "out", progress=progress)
    printed = capsys.readouterr()
    assert (printed.out, "Confirming" in printed.err) == ("", progress)


def test_the_version_is_printed():
    assert run("--version").stdout == f"maskfront {maskfront.checkout.distribution().version}\n"


def test_a_rule_may_be_named_by_its_file_beside_the_spec(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "rules").mkdir()
    for name in ("beside_spec", "json"):
        (tmp_path / "rules" / f"{name}.py").write_text(
            "from maskfront.methods import Rule\nclass Mine(Rule):\n    pass\n"
        )

    def forecast(name):
        rule = f"rules/{name}.py:Mine"
        spec = {"model": "tiny", "task": "puzzles", "baseline": {"rule": rule, "length": 16}}
        (tmp_path / "spec.yaml").write_text(json.dumps(spec | {"space": {"rule": {rule: {}}}}))
        return run("sweep", tmp_path / "spec.yaml", "--dry-run", "--json")

    assert json.loads(forecast("beside_spec").stdout)["rules"] == ["beside_spec:Mine"]
    assert_refused(forecast("json"), "another module is already called json")
    assert_refused(forecast("missing"), "there is no file rules/missing.py")

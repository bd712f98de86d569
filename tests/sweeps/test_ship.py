"""`aim: ship` and `start_from`, on a fake `Backend` whose recipes behave as each test sets."""

import json
from collections import Counter

import pytest

import maskfront
from maskfront.config.spec import read_spec
from maskfront.evaluation.trial_store import TrialStore
from maskfront.records.folder import SweepFolder
from maskfront.sweeps.planning.planner import make_plan
from tests.commands import assert_refused, sets
from tests.records.conftest import empty_store, home  # noqa: F401
from tests.sweeps.scripted import Scripted

pytestmark = pytest.mark.slow

SEARCH, HOLDOUT = 64, 200


@pytest.fixture
def spec(scripted_spec, tmp_path):
    (tmp_path / "items.csv").write_text("prompt,answer\n" + "".join(f"shuffle {n},A\n" for n in range(300)))
    items = {"search": SEARCH, "holdout": HOLDOUT, "timing": 2}
    return scripted_spec | {"items": items, "space": {"rule": ["threshold", "eb"]}}


def with_a_cliff(rule):
    """A lower threshold is faster, and ruins half of the items below 0.7. `eb` is always slow."""
    return (15, 0) if rule.name == "eb" else (round(100 * rule.tau) / 8, 0.5 * (rule.tau < 0.7))


def result(tmp_path, out="out"):
    folder = SweepFolder(tmp_path / out)
    return folder, folder.front(), folder.trials()


def decodes(folder, trial, split):
    return len(folder.outputs(trial, split))


def test_by_default_the_knob_is_pushed_to_the_edge_within_the_decodes(command, tmp_path):
    assert command(with_a_cliff).returncode == 0
    folder, front, trials = result(tmp_path)
    assert (front.aim, front.recommended.verdict) == ("ship", "confirmed")
    assert 0.7 <= front.recommended.recipe["rule"]["tau"] < 0.74
    assert front.gain_over_defaults > 1.2
    assert sum(decodes(folder, trial.trial, "search") for trial in trials) <= 20 * SEARCH
    causes = Counter(trial.reason.split(" on ")[0][:14] for trial in trials if trial.status == "stopped")
    assert causes.keys() - {"stopped early"} == {"no faster than", "outside the ma"}
    slow = next(trial for trial in trials if '"eb"' in trial.recipe)
    assert slow.stopped_at < SEARCH or slow.trial < 3
    assert len(maskfront.load_study(folder.path).trials) == len(trials)


def test_a_bold_failure_stops_early_and_leaves_the_safe_winner(command, tmp_path, monkeypatch):
    _failing_when_held_out(command, tmp_path, monkeypatch, tau=0.5)
    space = sets(space="{rule: {threshold: {tau: [0.5, 0.9]}}}", racing="false")
    lines = command(lambda rule: (8, 0) if rule.tau == 0.9 else (2, 0.08), *space).stdout
    folder, front, _ = result(tmp_path)
    bold, safe, _ = front.front
    assert (front.recommended, safe.verdict, safe.items) == (safe, "confirmed", None)
    assert (bold.verdict, bold.items, decodes(folder, bold.trial, "holdout")) == ("worse", 25, 25)
    assert "worse, stopped at 25 items" in lines


def _failing_when_held_out(command, tmp_path, monkeypatch, tau):
    held_out = {tuple(case.prompt_ids) for case in _plan(command, tmp_path).items.holdout}

    decoded = Scripted.decoded

    def lucky_in_the_search(backend, request):
        found = decoded(backend, request)
        is_bold = getattr(request.recipe.rule, "tau", 1) == tau
        if is_bold and tuple(request.prompt_ids) in held_out:
            return type(found)(found.ids, "B", found.work, found.commit_steps)
        return found

    monkeypatch.setattr(Scripted, "decoded", lucky_in_the_search)


def _plan(command, tmp_path):
    command(None, "--dry-run")
    return make_plan(read_spec(tmp_path / "spec.yaml"), tmp_path / "out")


def test_the_best_recipe_within_a_cost_limit_is_found(command, tmp_path):
    def slower_is_better(rule):
        return (20, 0) if rule.name == "eb" else (round(20 * rule.tau), 1 - rule.tau)

    baseline = "{rule: {name: threshold, tau: 0.5}, length: 16}"
    command(slower_is_better, *sets(recommend="best", constraints="{passes: {max: 15}}", baseline=baseline))
    _, front, trials = result(tmp_path)
    assert 0.7 < front.recommended.recipe["rule"]["tau"] <= 0.775
    assert front.recommended.comparison.better
    assert {one.stopped_at for one in trials if one.figures["passes"] > 18} == {4}


def test_a_wider_margin_reopens_what_it_now_admits(command, tmp_path):
    space = sets(space="{rule: {threshold: {tau: [0.5, 0.9]}}}")
    command(with_a_cliff, *space)
    assert result(tmp_path)[2][2].reason.startswith("outside the margin on")
    command(with_a_cliff, *space, *sets(margin=0.8))
    assert result(tmp_path)[1].recommended.recipe["rule"]["tau"] == 0.5


@pytest.mark.parametrize(
    ("settings", "aim"),
    [
        ({}, "ship"),
        ({"objectives": "[passes, quality]"}, "ship"),
        ({"objectives": "[quality, latency, passes]"}, "front"),
        ({"objectives": "[quality, latency_p95]"}, "front"),
        ({"racing": "{cost: 0.2}"}, "front"),
        ({"items__holdout": 0}, "front"),
    ],
)
def test_the_default_aim_follows_the_question(command, settings, aim):
    assert json.loads(command(None, "--dry-run", "--json", *sets(**settings)).stdout)["aim"] == aim


@pytest.mark.parametrize("aim", ["ship", "front"])
def test_a_folder_keeps_its_aim(command, aim):
    command(with_a_cliff, *sets(aim=aim, budget__trials=2))
    forecast = json.loads(command(None, "--dry-run", "--json").stdout)
    expected = {"ship": ("edge", 2 + 18 * SEARCH // 4), "front": ("tpe", 64)}[aim]
    assert (forecast["aim"], forecast["sampler"], forecast["trials"]) == (aim, *expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"aim": "ship", "objectives": "[quality, latency, passes]"}, "set `aim: front`"),
        ({"aim": "ship", "racing": "{quality: 0.01}"}, "`racing.quality`"),
        ({"aim": "front", "sampler": "edge"}, "serves only `aim: ship`"),
        ({"start_from": "[treshold]"}, "start_from.0: 'treshold' is no sweep folder"),
        ({"start_from": "runs/absent"}, "start_from.0: runs/absent is not a sweep folder"),
        ({"start_from": "[eb, 3]"}, "start_from.1: should be a folder"),
        ({"start_from": "[{rule: {name: threshold, tua: 1}}]"}, "start_from.0"),
    ],
)
def test_what_cannot_be_is_refused_before_anything_runs(command, settings, message):
    assert_refused(command(None, *sets(**settings)), message)


def test_an_earlier_winner_runs_first_and_its_scores_are_not_reused(command, tmp_path):
    command(with_a_cliff, out="earlier")
    winner = result(tmp_path, "earlier")[1].recommended.recipe

    def the_cliff_has_moved(rule):
        return with_a_cliff(rule)[0], 0.5 * (getattr(rule, "tau", 1) < 0.8)

    command(the_cliff_has_moved, *sets(start_from="earlier"))
    _, front, trials = result(tmp_path)
    assert (json.loads(trials[1].recipe), trials[1].status) == (winner, "stopped")
    assert not front.holdout.exploratory
    assert 0.8 <= front.recommended.recipe["rule"]["tau"] < 0.86
    assert_refused(command(None, *sets(start_from="out")), "this sweep's own folder")


def test_earlier_trials_teach_the_sampler_as_they_taught_their_own(command, tmp_path):
    command(with_a_cliff, out="earlier")
    plan = make_plan(read_spec(tmp_path / "spec.yaml", ["start_from=earlier"]), tmp_path / "out")
    estimates = plan.start.estimates()
    assert len(estimates) == result(tmp_path, "earlier")[1].trials
    for recipe, seen in estimates:
        if recipe["rule"]["name"] == "threshold" and recipe["rule"]["tau"] >= 0.7:
            assert (seen.loss, seen.log_cost < -0.2) == (0, True)


def test_a_published_version_and_recipes_are_moved_into_the_space(command, tmp_path, home):  # noqa: F811
    command(with_a_cliff, *sets(space="{rule: {threshold: {tau: 0.75}}}"), out="earlier")
    version = maskfront.publish(tmp_path / "earlier")
    sources = f"[{version}, {{rule: {{name: threshold, tau: 0.1}}}}, factor]"
    found = command(None, "--dry-run", "--json", *sets(start_from=sources))
    assert json.loads(found.stdout)["start_from"] == ["threshold(tau=0.75)", "threshold(tau=0.5)"]
    assert "start_from.1: a recipe lies outside the space" in found.stderr
    assert "start_from.2: a recipe is left out, as the space has no rule 'factor'" in found.stderr
    baseline = command(None, "--dry-run", *sets(start_from=f"{version}:0"))
    assert "start_from.0: a recipe is left out, as the space has no rule 'quota'" in baseline.stderr


def test_a_good_recipe_with_unlucky_first_items_gets_a_second_chance(command, tmp_path, monkeypatch):
    space = sets(space="{rule: {threshold: {tau: [0.5, 0.7, 0.8, 0.9]}}}")
    hard = {tuple(case.prompt_ids) for case in _plan(command, tmp_path).items.search[:3]}
    decoded, update, statuses = Scripted.decoded, TrialStore.update, []

    def hard_for_all_but_the_baseline(backend, request):
        found = decoded(backend, request)
        is_hard = request.recipe.rule.name != "quota" and tuple(request.prompt_ids) in hard
        return type(found)(found.ids, "B" if is_hard else "A", found.work, found.commit_steps)

    def noted(store, trial, **outcome):
        update(store, trial, **outcome)
        statuses.append((trial.trial, trial.status))

    monkeypatch.setattr(Scripted, "decoded", hard_for_all_but_the_baseline)
    monkeypatch.setattr(TrialStore, "update", noted)
    command(with_a_cliff, *space, *sets(margin=0.2))
    front = result(tmp_path)[1]
    assert front.recommended.recipe["rule"]["tau"] == 0.5
    assert (front.recommended.trial, "stopped") in statuses


def test_a_rung_that_seems_sure_has_one_to_fall_back_on(command, tmp_path, monkeypatch):
    _failing_when_held_out(command, tmp_path, monkeypatch, tau=0.5)
    space = sets(space="{rule: {threshold: {tau: [0.5, 0.9]}}}")
    command(lambda rule: (8 if rule.tau == 0.9 else 2, 0), *space)
    assert result(tmp_path)[1].recommended.recipe["rule"]["tau"] == 0.9


def test_holding_out_what_an_earlier_sweep_searched_is_exploratory(command, tmp_path):
    command(with_a_cliff, *sets(budget__trials=4, items__search=100), out="earlier")
    command(with_a_cliff, *sets(budget__trials=6, start_from="earlier", items__holdout=236))
    front = result(tmp_path)[1]
    assert front.holdout.exploratory
    assert any("searched 36 of the items that this sweep holds out" in text for text in front.warnings)


def test_a_partial_recipe_takes_the_defaults_for_what_it_leaves_out(command):
    given = sets(space="{block: [8, 16], rule: [eb]}", start_from="[{rule: {name: eb, gamma: 0.3}}]")
    assert json.loads(command(None, "--dry-run", "--json", *given).stdout)["start_from"] == ["eb(gamma=0.3)"]


def test_no_gain_is_claimed_over_defaults_that_never_ran(command, tmp_path):
    command(with_a_cliff, *sets(start_from="[{rule: {name: threshold, tau: 0.7}}]", budget__trials=2))
    front = result(tmp_path)[1]
    assert (front.recommended.trial, front.gain_over_defaults) == (1, None)
    assert any("ends before these defaults have run: threshold, eb" in text for text in front.warnings)


def test_a_recipe_that_a_spent_budget_leaves_out_is_named(command, tmp_path):
    command(with_a_cliff, *sets(budget__trials=4))
    command(with_a_cliff, *sets(budget__trials=4, start_from="[{rule: {name: threshold, tau: 0.777}}]"))
    assert any("had run: threshold(tau=0.777)" in text for text in result(tmp_path)[1].warnings)


def test_too_few_decodes_are_warned_of_and_forecast_as_the_baseline_alone(command):
    printed = command(None, "--dry-run", *sets(budget__decodes=10))
    assert "A budget of 10 decodes tunes nothing: the baseline takes 64" in printed.stderr
    assert "up to 1, of which" in printed.stdout
    assert "up to 64 more" in printed.stdout


def test_decodes_take_the_place_of_the_fronts_64_trials(command):
    forecast = json.loads(
        command(None, "--dry-run", "--json", *sets(aim="front", budget__decodes=20000)).stdout
    )
    assert forecast["search_decodes"] == 20000


def test_the_best_within_a_limit_is_shown_even_outside_the_margin(command, tmp_path):
    command(
        lambda rule: (8, 0.5), *sets(recommend="best", constraints="{passes: {max: 10}}", budget__trials=4)
    )
    front = result(tmp_path)[1]
    assert {point.verdict for point in front.front if not point.broken_constraints} == {"worse"}


@pytest.mark.parametrize("cap", [200, 270, 330, 500])
def test_trials_are_screened_side_by_side_and_never_overrun_the_decodes(command, tmp_path, monkeypatch, cap):
    at_once, add = [], TrialStore.add

    def counted(store, *given):
        trial = add(store, *given)
        at_once.append(sum(one.status == "running" for one in store))
        return trial

    monkeypatch.setattr(TrialStore, "add", counted)
    command(lambda rule: (round(20 * getattr(rule, "tau", 0.7)), 0), *sets(budget__decodes=cap))
    folder, _, trials = result(tmp_path)
    assert cap - SEARCH < sum(decodes(folder, trial.trial, "search") for trial in trials) <= cap
    assert max(at_once) == 3


def test_a_gain_that_only_the_clock_shows_is_doubted(command, tmp_path, monkeypatch):
    measure = Scripted.measure

    async def slow_for_the_default(backend, requests, **settings):
        is_default = [getattr(request.recipe.rule, "tau", None) == 0.9 for request in requests]
        timed = await measure(backend, requests, **settings)
        return [
            (seconds * (1 + slow), tokens) for (seconds, tokens), slow in zip(timed, is_default, strict=True)
        ]

    monkeypatch.setattr(Scripted, "measure", slow_for_the_default)
    space = sets(space="{rule: {threshold: {tau: [0.8, 0.9]}}}", aim="front", racing="false")
    passes = {0.8: 99, 0.9: 100, None: 400}
    space += sets(baseline="{length: 16, rule: eb}")
    command(lambda rule: (passes[getattr(rule, "tau", None)], 0), *space)
    front = result(tmp_path)[1]
    assert front.gain_over_defaults > 1.9
    assert any("may be noise in the timing" in warning for warning in front.warnings)

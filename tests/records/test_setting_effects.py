"""A setting's effect, on made-up trials whose true effects are known."""

import math
import random
from dataclasses import replace

import pytest

from maskfront.records.report.settings import setting_effects
from maskfront.records.rows import Trial
from tests.records.pages import Report
from tests.records.sweeps import ITEMS, finished, recipe, searched_trials


def trial(number, settings, quality, latency):
    return Trial(
        number, settings, "search", "complete", figures={"quality": quality, "latency_est_s": latency}
    )


def effects(folder):
    changes = setting_effects(folder, folder.front(), folder.trials())
    return {(one.setting, goal): effect for one in changes for goal, effect in one.effects.items()}


def test_only_the_settings_that_drive_an_objective_have_a_direction(tmp_path):
    found = effects(finished(tmp_path, searched_trials(60)))
    clear = {key: one.direction for key, one in found.items() if one.direction != "unclear"}
    assert clear == {("threshold.tau", "quality"): "better", ("cache", "latency"): "better"}
    assert math.exp(found["cache", "latency"].size) == pytest.approx(0.21 / 0.61, abs=0.01)


def test_a_cache_that_ruins_quality_is_said_to(tmp_path):
    trials = [
        replace(one, figures=one.figures | {"quality": 0.2}) if "dual" in one.recipe else one
        for one in searched_trials(40)
    ]
    text = Report(finished(tmp_path, trials)).text("settings")
    assert text.startswith("What each setting did cache, none → dual: quality \N{MINUS SIGN}")
    assert "points worse 0.34\N{MULTIPLICATION SIGN} better" in text


def test_a_setting_is_not_credited_with_the_rule_that_it_mostly_ran_under(tmp_path):
    draw, trials = random.Random(0), []
    for number in range(40):
        is_good = number < 20
        cache = "dual" if number % 20 >= (4 if is_good else 16) else "none"
        quality = (0.9 if is_good else 0.4) - 0.1 * (cache == "dual") + draw.gauss(0, 0.01)
        trials.append(trial(number, recipe({"name": "good" if is_good else "poor"}, cache), quality, 1))
    effect = effects(finished(tmp_path, trials))["cache", "quality"]
    assert (effect.direction, effect.size) == ("worse", pytest.approx(-0.1, abs=0.01))


def test_settings_that_always_change_together_get_no_credit(tmp_path):
    settings = [recipe({"name": "quota"}, "none", 4), recipe({"name": "quota"}, "dual", 2)]
    assert effects(finished(tmp_path, [trial(n, settings[n % 2], n % 2, 1) for n in range(20)])) == {}


@pytest.mark.parametrize("seed", range(8))
def test_any_small_search_has_a_table(tmp_path, seed):
    """With few trials, a change often coincides with the setting that drives one objective."""
    draw, trials = random.Random(seed), []
    for number in range(12):
        cache, block = draw.choice([("none", 4), ("dual", 2)] * 3 + [("dual", 4)])
        rule = {"name": draw.choice("aab"), "strict": draw.random() < 0.5}
        trials.append(trial(number, recipe(rule, cache, block), draw.random(), block + draw.random() / 10))
    folder = finished(tmp_path, trials)
    found, text = effects(folder), Report(folder).text("settings")
    assert len(found) == 2 * len({setting for setting, _ in found}) > 0
    assert all(0 <= effect.share <= 1 and effect.text in text for effect in found.values())


def test_trials_that_stopped_on_hard_items_are_compared_on_those_items(tmp_path):
    """The baseline fails items 14 to 16. Trials that ran only items 14 to 17, and scored as it did, tie."""
    full = [trial(n, recipe({"name": "quota"}), (ITEMS - 3) / ITEMS, 1) for n in range(5)]
    short = [trial(n, recipe({"name": "quota"}, "dual"), 0.25, 1) for n in range(5, 10)]
    folder = finished(
        tmp_path, full + [replace(one, status="stopped", stopped_at=4) for one in short], holdout=None
    )
    for one in short:
        folder.write_chunk([replace(row, trial=one.trial) for row in folder.outputs(0, "search")[14:18]])
    effect = effects(folder)["cache", "quality"]
    assert (effect.direction, effect.size) == ("unclear", pytest.approx(0, abs=1e-9))

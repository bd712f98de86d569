import html
import json
import math
import re
import shlex
import subprocess
import sys
from dataclasses import replace

import pytest
import yaml

from maskfront.cli.tables import print_front
from maskfront.errors import UserError
from maskfront.records.folder import SweepFolder
from maskfront.records.front import Holdout
from maskfront.records.report import write_report
from maskfront.records.report.objectives import objectives
from maskfront.records.report.search import hypervolumes
from maskfront.records.rows import Trial
from tests.records.pages import Report, trace
from tests.records.sweeps import (
    MARKUP,
    failed_trial,
    finished,
    point,
    recipe,
    searched_trials,
    under_load,
    without_holdout,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return finished(tmp_path_factory.mktemp("sweep"), warnings=["Mind the gap."])


@pytest.fixture(scope="module")
def report(folder):
    return Report(folder)


def test_the_advice_does_not_deny_a_gain_that_only_the_held_out_items_show(folder):
    front = folder.front()
    rival, front.recommended, front.recommend = front.recommended.trial, front.baseline, "best"
    assert "no recipe that meets the constraints was confirmed to improve" in front.advice
    next(one for one in front.front if one.trial == rival).comparison.better = True
    assert f"but trial {rival} did better on the {front.holdout.items} held-out ones" in front.advice


def test_it_opens_with_the_advice_and_a_recipe_that_reads_back(folder, report):
    front = folder.front()
    assert html.unescape(re.search("<h1>(.*)</h1>", report.main)[1]) == "Use trial 1, threshold"
    assert front.advice.replace(": it", " It") in report.text()
    assert yaml.safe_load(report.block("recipe")) == front.recommended.recipe
    assert report.sections == [
        *("front", "replay", "disagreements"),
        *("trials", "settings", "progress", "mechanisms", "environment"),
    ]
    assert "<details open" not in report.main


def test_the_command_survives_the_shell(folder, report):
    *start, settings, prompt = shlex.split(report.block("command"))
    assert start[2:] == ["--model", "my model", "--dtype", "float32", "--live", "--recipe"]
    assert yaml.safe_load(settings) == folder.front().recommended.recipe
    assert prompt == "it's 1 + 1"


def test_every_trial_has_its_recipe_and_only_finalists_have_measurements(folder, report):
    cards = report.data("cards")
    for trial in folder.trials():
        card = cards[str(trial.trial)]
        assert yaml.safe_load(card["recipe"]) == json.loads(trial.recipe)
        assert ("Estimated latency" in dict(card["facts"])) == (trial.trial > 2)
    assert [cards[n]["standing"] for n in "0123"] == [
        "baseline",
        "recommended",
        "inconclusive",
        "not confirmed",
    ]
    assert report.data("replay-decodes").keys() == {"0", "1", "2"}


def test_the_verdicts_come_with_their_evidence(report):
    text = report.text().replace("\N{MINUS SIGN}", "-").replace("\N{MULTIPLICATION SIGN}", "x")
    assert "Speed 2.00x as fast 250 ms against 500 ms" in text
    assert "Quality -1.5 points 90% interval: -3.5 to +0.5" in text
    assert "Outputs changed 42%" in text
    assert "1 threshold recommended confirmed 0.910 -1.5 -3.5 to +0.5 250 ms 2.00x 42%" in text
    assert "inconclusive 1,200 fresh items would settle it" in text
    assert "changed 1 output on 10 items, and quality by -10.0 points" in text
    assert "Mind the gap." in text
    assert "xploratory" not in text


@pytest.mark.parametrize(
    ("untuned", "gain", "words"),
    [
        (7, 1.3, "1.30\N{MULTIPLICATION SIGN} in speed over trial 7, the best untuned recipe"),
        (7, 1.01, "nothing trial 7 is untuned, and as fast"),
        (1, 1, "nothing it is a method at its defaults"),
    ],
)
def test_what_tuning_gained_is_at_the_top(tmp_path, untuned, gain, words):
    best = point(searched_trials()[untuned])
    report = Report(finished(tmp_path, best_default=best, gain_over_defaults=gain))
    assert f"Tuning gained {words}" in report.text()
    assert ("7 threshold best untuned for comparison" in report.text("front")) == (untuned == 7)


def test_the_first_plot_shows_what_was_tested_and_leaves_out_hopeless_points(tmp_path):
    points = [point(trial) for trial in searched_trials(3)]
    points[2].comparison.difference = -0.5
    near, whole = Report(finished(tmp_path, front=points)).plots("measured")
    confirmed = trace(near, "confirmed")
    assert confirmed["y"] + confirmed["error_y"]["array"] == pytest.approx([-1.5, 2])
    assert {shape["y0"] for shape in near["layout"]["shapes"]} == {-4}
    assert [one["name"] for one in near["data"]] == ["confirmed", "baseline"]
    assert "1 more is far below" in near["note"]
    assert trace(whole, "not confirmed")["trials"] == [2]


def test_estimates_and_measurements_have_their_own_axes(folder, report):
    assert report.axes("measured")[1] == ("Measured latency", "Held-out quality")
    assert report.axes("estimated") == [("Estimated latency", "Search quality")]
    measured, estimated = trace(report.plots("measured")[1], "baseline"), report.plots("estimated")[0]
    assert (measured["x"], measured["y"]) == ([0.5], [0.925])
    assert (trace(estimated, "quota")["x"], trace(estimated, "quota")["y"]) == ([0.8], [0.9])
    assert measured["error_y"]["arrayminus"] + measured["error_y"]["array"] == pytest.approx([0.05, 0.03])
    assert trace(estimated, "method's defaults")["x"] == [folder.trials()[1].figures["latency_est_s"]]


def test_under_load_the_figures_and_the_curves_are_those_of_the_load(tmp_path):
    report = Report(under_load(tmp_path))
    assert "500 ms against 2.00 s at 4 requests a second" in report.text()
    assert "A million tokens cost 20.0" in report.text()
    assert "needs 3 replicas to hold the rate" in report.text("front")
    assert "recommended 450 ms 750 ms 900 ms 100 ms 4.00 32.0 1 20.0" in report.text("load")
    curve = trace(report.plots("curves")[0], "1 recommended")
    assert (curve["x"], curve["y"][0]) == ([2, 4, 8], 0.5)
    assert ["Speculation", "3 canvases ahead"] in report.data("cards")["0"]["facts"]
    assert "Guessed canvases beside a pass: 3 for trial 0. They" in report.text("environment")


def test_disagreements_are_counted_in_full_and_shown_in_part(report):
    text = report.text("disagreements")
    assert "Of 40 held-out outputs, it scores higher on 3 and lower on 14" in text
    assert "12 of the 17" in text
    assert "0 + 1? Reference 1 Baseline, score 1 1 Trial 1, score 0 lost unsure" in text
    assert (text.count(" lost "), text.count(" won ")) == (9, 3)


def test_mechanisms_are_summed_and_an_idle_one_is_named(report):
    assert "fallbacks 69 times, in 23 of 23 trials revoked never in 23 trials" in report.text("mechanisms")


def test_the_hypervolume_is_the_area_that_the_trials_dominate(folder):
    figures = [
        {"quality": quality, "latency_est_s": seconds} for quality, seconds in [(1, 1), (0, 1), (0, 0)]
    ]
    trials = [Trial(number, "{}", "search", "complete", figures=own) for number, own in enumerate(figures)]
    found = hypervolumes(trials, objectives(folder.front()))
    assert found == pytest.approx({0: 0.11 / 0.21, 1: 0.11 / 0.21, 2: 1})


def test_a_metric_that_should_fall_is_named_by_the_front(tmp_path):
    trials = searched_trials()
    front = finished(tmp_path, trials, objectives=["perplexity", "latency"], minimised=["perplexity"]).front()
    assert [goal.sign for goal in objectives(front)] == [1, 1]
    front.objectives = ["pass@4", "throughput"]
    assert [goal.sign for goal in objectives(front)] == [-1, -1]


def test_three_objectives_get_two_pairs_of_plots_and_a_column(tmp_path):
    trials = searched_trials()
    points = [point(trial, throughput_rps=77.0) for trial in trials[:2]]
    goals = ["throughput", "perplexity", "passes"]
    report = Report(finished(tmp_path, trials, objectives=goals, front=points, baseline=points[0]))
    assert report.axes("measured") == [
        ("Measured throughput (requests/s)", "Held-out perplexity"),
        ("Held-out passes", "Held-out perplexity"),
    ]
    assert report.axes("estimated")[0] == ("Estimated throughput (requests/s)", "Search perplexity")
    assert "77.0" in report.text("front")
    assert "Throughput is at 16 requests at once" in report.text()


def test_without_a_holdout_nothing_is_called_held_out(tmp_path):
    report = Report(without_holdout(tmp_path))
    assert report.axes("measured") == [("Measured latency", "Search quality")]
    assert "held-out" not in (report.text("front") + report.text("disagreements")).lower()
    assert "Of 40 search outputs" in report.text("disagreements")


def test_gpu_hours_are_shown_only_if_there_were_any(tmp_path, report, capsys):
    folder = finished(tmp_path, searched_trials(3), gpu_hours=1.25)
    assert "1 worker · 1.25 GPU-hours" in Report(folder).text("environment")
    print_front(folder.front())
    assert "1.25 GPU-hours" in capsys.readouterr().out
    assert "GPU-hours" not in report.text()


def test_a_second_look_is_marked(tmp_path):
    holdout = Holdout(items=40, margin=0.04, looks=3, exploratory=True)
    assert (
        "Exploratory: these items were looked at 3 times"
        in Report(finished(tmp_path, holdout=holdout)).text()
    )


def test_a_recommended_baseline_is_set_beside_its_nearest_rival(tmp_path):
    trials = searched_trials(5)
    report = Report(finished(tmp_path, trials, recommended=point(trials[0])))
    assert "Keep the baseline" in report.text()
    assert "so this is its nearest rival, threshold. Of 40" in report.text("disagreements")
    assert "Too few trials to say" in report.text("settings")


def test_a_single_trial_with_unbounded_intervals_has_a_report(tmp_path):
    trials = searched_trials(1)
    alone = point(trials[0], latency_interval=(0, math.inf), quality_interval=(-math.inf, math.inf))
    report = Report(finished(tmp_path, trials, baseline=alone, recommended=alone, front=[alone]))
    assert report.sections == ["front", "replay", "trials", "settings", "environment"]
    assert trace(report.plots("measured")[1], "baseline")["error_y"]["array"] == [None]


def test_failed_and_unfinished_trials_are_not_plotted(tmp_path):
    running = replace(failed_trial(5), status="running")
    report = Report(finished(tmp_path, [*searched_trials(4), failed_trial(4), running]))
    assert "Why it failed 4 threshold the model gave NaN" in report.text("failures")
    assert len(trace(report.plots("estimated")[0], "threshold")["x"]) == 3


def test_a_comparison_of_given_recipes_has_no_search_sections(tmp_path):
    trials = [Trial(number, recipe({"name": f"rule{number}"}), "given", "complete") for number in range(3)]
    folder = finished(tmp_path, trials, search_items=0)
    (tmp_path / "replay.json").unlink()
    report = Report(folder)
    assert report.sections == ["front", "disagreements", "environment"]
    assert (len(report.plots("measured")), report.plots("estimated")) == (2, [])


def test_markup_stays_text(tmp_path):
    trials = [*searched_trials(rule=MARKUP), failed_trial(24, MARKUP)]
    report = Report(finished(tmp_path, trials, MARKUP, name=MARKUP, warnings=[MARKUP]))
    assert not re.search("<img|<a |<b>bold", report.main + report.source[: report.source.index("<style>")])
    assert all(MARKUP in report.text(name) for name in ("front", "failures", "disagreements", "environment"))
    assert "<img" not in json.dumps([report.plots("measured"), report.plots("estimated")])


def test_an_unfinished_sweep_is_refused(tmp_path):
    with pytest.raises(UserError, match="has not finished"):
        write_report(SweepFolder(tmp_path))


def test_another_process_writes_the_same_page_without_the_heavy_layers(folder, report):
    script = "import sys; from maskfront.records import folder, report; from pathlib import Path\n"
    script += "report.write_report(folder.finished_sweep(Path(sys.argv[1]))); print(*sys.modules)"
    folder.report.unlink()
    loaded = subprocess.check_output([sys.executable, "-c", script, folder.path], text=True).split()
    assert not {"torch", "ray", "mlflow", "maskfront.search", "maskfront.runtime"} & set(loaded)
    same = folder.report.read_text(encoding="utf-8") == report.source  # Too long for pytest to diff.
    assert same

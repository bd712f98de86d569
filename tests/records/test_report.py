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
from maskfront.records.report.importance import importances
from maskfront.records.report.objectives import objectives
from maskfront.records.report.progress import hypervolumes
from maskfront.records.rows import Trial
from tests.records.pages import Report, trace
from tests.records.sweeps import MARKUP, failed_trial, finished, point, recipe, searched_trials


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return finished(tmp_path_factory.mktemp("sweep"), warnings=["Mind the gap."])


@pytest.fixture(scope="module")
def report(folder):
    return Report(folder)


def test_it_opens_with_the_advice_and_a_recipe_that_reads_back(folder, report):
    front = folder.front()
    assert html.unescape(re.search("<h1>(.*)</h1>", report.main)[1]) == front.advice
    assert yaml.safe_load(report.block("recipe")) == front.recommended.recipe
    assert report.sections == [
        *("front", "importance", "progress", "mechanisms"),
        *("disagreements", "replay", "environment"),
    ]


def test_the_command_survives_the_shell(folder, report):
    *start, settings, prompt = shlex.split(report.block("command"))
    assert start == ["maskfront", "generate", "--model", "my model", "--dtype", "float32", "--recipe"]
    assert yaml.safe_load(settings) == folder.front().recommended.recipe
    assert prompt == "it's 1 + 1"


def test_the_verdicts_come_with_their_evidence(report):
    text = report.text().replace("\N{MINUS SIGN}", "-")
    assert "Held-out quality 95% interval Difference (points) 90% interval" in text
    assert "recommended confirmed 0.910 0.860 to 0.940 -1.5 -3.5 to +0.5 0.250 0.225 to 0.300" in text
    assert "inconclusive 1,200 fresh items would settle it" in text
    assert "changed 1 output on 10 items, and quality by -10.0 points" in text
    assert "Mind the gap." in text
    assert "exploratory" not in text


def test_estimates_and_measurements_have_their_own_axes(folder, report):
    assert report.axes("measured") == [("Measured latency (s)", "Held-out quality")]
    assert report.axes("estimated") == [("Estimated latency (s)", "Search quality")]
    measured, estimated = (trace(report.plots(kind)[0], "quota") for kind in ("measured", "estimated"))
    assert (measured["x"], measured["y"]) == ([0.5], [0.925])
    assert (estimated["x"], estimated["y"]) == ([0.8], [0.9])
    assert measured["error_y"]["arrayminus"] + measured["error_y"]["array"] == pytest.approx([0.05, 0.03])


def test_the_methods_defaults_are_marked(folder, report):
    assert trace(report.plots("measured")[0], "method's defaults")["x"] == [0.25]
    estimate = folder.trials()[1].figures["latency_est_s"]
    assert trace(report.plots("estimated")[0], "method's defaults")["x"] == [estimate]


def test_disagreements_are_counted_in_full_and_shown_in_part(report):
    text = report.text("disagreements")
    assert "Of 40 held-out outputs, it scores higher on 3 and lower on 14" in text
    assert "12 of the 17" in text
    assert "0 + 1? Reference 1 Baseline, score 1 1 Trial 1, score 0 lost unsure" in text
    assert (text.count(" lost "), text.count(" won ")) == (9, 3)


def test_mechanisms_are_summed_and_an_idle_one_is_named(report):
    assert "fallbacks 69 times, in 23 of 23 trials revoked never in 23 trials" in report.text("mechanisms")


@pytest.mark.parametrize("count", [24, 100])
def test_the_parameters_that_drive_the_objectives_come_first(folder, count):
    trials = searched_trials(count)
    found = importances(trials, objectives(folder.front()))
    leaders = {goal.name: next(iter(shares)) for goal, shares in found.items()}
    assert leaders == {"quality": "threshold.tau", "latency": "cache"}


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
    trials = searched_trials()
    points = [point(trial, verdict="inconclusive", comparison=None) for trial in trials[:2]]
    changes = {"holdout": None, "noise_floor": None, "front": points, "recommended": points[0]}
    report = Report(finished(tmp_path, trials, **changes))
    assert report.axes("measured") == [("Measured latency (s)", "Search quality")]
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
    assert "looked at 3 times. exploratory" in Report(finished(tmp_path, holdout=holdout)).text()


def test_a_recommended_baseline_is_set_beside_its_nearest_rival(tmp_path):
    trials = searched_trials(5)
    report = Report(finished(tmp_path, trials, recommended=point(trials[0])))
    assert "Keep the baseline" in report.text()
    assert "Where trial 1 and the baseline disagree The baseline is recommended" in report.text()
    assert "Too few trials to say: 5 finished" in report.text("importance")


def test_a_single_trial_with_unbounded_intervals_has_a_report(tmp_path):
    trials = searched_trials(1)
    alone = point(trials[0], latency_interval=(0, math.inf), quality_interval=(-math.inf, math.inf))
    report = Report(finished(tmp_path, trials, baseline=alone, recommended=alone, front=[alone]))
    assert report.sections == ["front", "importance", "replay", "environment"]
    assert trace(report.plots("measured")[0], "quota")["error_x"]["array"] == [None]


def test_failed_and_unfinished_trials_are_not_plotted(tmp_path):
    running = replace(failed_trial(5), status="running")
    report = Report(finished(tmp_path, [*searched_trials(4), failed_trial(4), running]))
    assert report.text("failures") == "1 failed trial Trial 4 the model gave NaN"
    assert len(trace(report.plots("estimated")[0], "threshold")["x"]) == 3


def test_a_comparison_of_given_recipes_has_no_search_sections(tmp_path):
    trials = [Trial(number, recipe({"name": f"rule{number}"}), "given", "complete") for number in range(3)]
    folder = finished(tmp_path, trials, search_items=0)
    (tmp_path / "replay.json").unlink()
    report = Report(folder)
    assert report.sections == ["front", "disagreements", "environment"]
    assert (len(report.plots("measured")), report.plots("estimated")) == (1, [])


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

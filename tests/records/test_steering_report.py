import json
import math
from types import SimpleNamespace

import pytest
import yaml

from maskfront.cli.tables import print_front, standing_table
from maskfront.records.rows import Trial
from tests.records.pages import Report, trace
from tests.records.sweeps import MARKUP, finished, point
from tests.steering.parts import random_part

TARGETS = {"tone": "warm", "topic": "sea"}
NOTE = f"The judge is 91% accurate. {MARKUP}"


def steered_sweep(path, *methods):
    """The baseline and a trial for each method. Trial 1 is recommended. Bins 1 and 2 grow as 3 to 1."""
    trials, points = [], []
    for number, method in enumerate([None, *methods]):
        recipe = {"rule": {"name": "quota"}, "length": 8, "temperature": 1}
        recipe |= {"steering": {"attributes": TARGETS, **method}} if method else {}
        quality = [0.4, 0.9, 0.7, 0.6][number]
        figures = {"quality": quality, "control": quality, "perplexity": 4000 * quality, "passes": 8}
        figures |= {"latency_est_s": 0.5, f"confidence.tone.{MARKUP}": 0.25}
        trials.append(Trial(number, json.dumps(recipe), "search", "complete", figures=figures))
        points.append(point(trials[-1], quality=quality, quality_interval=(0.3, 0.95), metrics=figures))
    front = {"front": points[:3], "baseline": points[0], "recommended": points[1], "notes": [NOTE]}
    front["recommend"] = "best"
    goals = {"objectives": ["control", "perplexity", "latency"], "minimised": ["perplexity", "latency"]}
    folder = finished(path, trials, MARKUP, **front, **goals)
    folder.write_part(random_part(SimpleNamespace(width=8, identity="x"), activation=[0, 0, 3, 4, 4]))
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    methods = (
        {"name": "probe"},
        {"name": "sae", "schedule": "uniform"},
        {"name": "sae", "schedule": "adaptive"},
    )
    return steered_sweep(tmp_path_factory.mktemp("sweep"), *methods)


@pytest.fixture(scope="module")
def report(folder):
    return Report(folder)


def test_each_attribute_has_its_profile_with_the_best_schedule_and_the_best_that_varies(report):
    tone, _topic, _progress = report.plots("low")
    assert trace(tone, "commitment")["customdata"] == pytest.approx([0, 0.75, 0.25, 0, 0])
    assert trace(tone, "schedule of trial 1")["y"] == [1] * 6
    assert trace(tone, "schedule of trial 3")["y"] == pytest.approx([0, 1, 1 / 3, 0, 0, 0])
    gain = math.sqrt(5 * (0.75**2 + 0.25**2))
    assert f"tone Dispersion {math.sqrt(gain**2 - 1):.2f}, which predicts {gain:.2f}" in report.text(
        "steering"
    )


def test_the_front_is_drawn_for_each_pair_of_objectives_and_by_steering_method(report):
    assert report.axes("measured") == [
        ("Held-out perplexity", "Held-out control"),
        ("Measured latency", "Held-out control"),
        ("Measured latency", "Held-out perplexity"),
    ]
    probe = trace(report.plots("measured")[0], "confirmed")
    assert (probe["x"], probe["y"], probe["error_y"]["array"]) == ([3600], [0.9], [pytest.approx(0.05)])
    assert trace(report.plots("estimated")[0], "sae, adaptive")["y"] == [0.6]
    assert trace(report.plots("estimated")[0], "unsteered")["y"] == [0.4]
    assert report.plots("measured")[0]["labels"][2]["texts"][0] == "2 sae, uniform"
    assert report.text("front").count("Held-out control") == 1


def test_samples_are_not_chosen_by_score_and_the_notes_and_figures_are_shown(report):
    assert "disagreements" not in report.sections
    samples = report.text("samples")
    assert (
        f"Baseline, score 1.00 0 + 1?{MARKUP} 1{MARKUP} Trial 1, score 0.00 0 + 1?{MARKUP} unsure" in samples
    )
    assert samples.count("Trial 1, score") == 8
    assert "perplexity 1,600 2,800 3,600" in report.text("effects")
    assert NOTE in report.text()


def test_it_opens_on_the_tasks_metrics_and_any_trials_recipe_names_its_fitted_part(folder, report):
    assert (
        "Perplexity 3,600 against the baseline\N{RIGHT SINGLE QUOTATION MARK}s 1,600 Speed" in report.text()
    )
    recipe = yaml.safe_load(report.data("cards")["3"]["recipe"])
    assert recipe["steering"]["part"] == str(folder.part_path("steering"))


def test_without_the_part_or_the_method_the_rest_is_still_written(tmp_path):
    folder = steered_sweep(tmp_path / "a", {"name": "sae"})
    folder.part_path("steering").unlink()
    assert "cannot be drawn: there is no file" in Report(folder).text("steering")
    report = Report(steered_sweep(tmp_path / "b", {"name": "gone"}))
    assert "the method 'gone' cannot be built here" in report.text("steering")
    assert "samples" in report.sections


def test_the_tables_show_each_objective_once(folder, capsys):
    print_front(folder.front())
    printed = capsys.readouterr().out
    assert printed.split()[:7] == [
        "trial",
        "quality",
        "changed",
        "latency",
        "speed-up",
        "perplexity",
        "passes",
    ]
    assert "3,600" in printed
    assert NOTE in printed
    columns = standing_table(folder.trials(), folder.front().objectives).columns
    assert [str(column.header) for column in columns][2:5] == ["est. latency", "perplexity", "passes"]

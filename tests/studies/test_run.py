import json
import shutil
import warnings
from unittest.mock import patch

import pytest

import maskfront
from maskfront.errors import UserError
from maskfront.methods import Part
from maskfront.records.folder import SweepFolder
from maskfront.studies.folder import StudyFolder
from maskfront.studies.plan import item_keys, plan_study
from maskfront.studies.report.of_study import StudyContent
from maskfront.studies.spec import read_sweep_or_study
from maskfront.studies.warm_start import warm_start
from tests.backbones.folders import copied
from tests.commands import assert_refused, run
from tests.models import GOLDEN
from tests.studies.conftest import ByTask, scripted, swept, two_tasks

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder, backend = tmp_path_factory.mktemp("study"), ByTask()
    spec = two_tasks(folder)
    result = swept(spec, folder / "out", backend=backend)
    assert result.returncode == 0, result.stderr
    return spec, folder / "out", result.stdout, backend.requests


def states(out):
    return [cell.state for cell in maskfront.load_results(out).cells]


def test_each_cell_is_a_sweep_that_starts_only_from_its_own_seed(finished):
    cells = maskfront.load_results(finished[1]).cells
    assert {cell.folder: cell.start_from for cell in cells} == {
        "tiny_easy_seed0": [],
        "tiny_hard_seed0": ["tiny_easy_seed0"],
        "tiny_easy_seed1": [],
        "tiny_hard_seed1": ["tiny_easy_seed1"],
    }
    assert [cell.front.recommended.recipe["rule"]["tau"] for cell in cells] == [0.5, 0.8, 0.5, 0.8]
    assert not any(cell.front.holdout.exploratory for cell in cells)
    first_trials = [maskfront.load_trials(finished[1] / cell.folder)["rule.tau"][1] for cell in cells[:2]]
    assert first_trials == [0.8, 0.5]  # The default, and then the other task's winner.


def test_the_fastest_recipe_that_holds_on_every_task_is_recommended(finished):
    (transfer,) = maskfront.load_results(finished[1]).transfers
    winners = {task: one for one in transfer.candidates for task in one.winner_of}
    matrix = {task: [one.verdict for one in winner.results.values()] for task, winner in winners.items()}
    assert matrix == {"easy": ["within the margin", "worse"], "hard": ["within the margin"] * 2}
    assert winners["easy"].results["hard"].difference == -1
    assert transfer.recommended == winners["hard"]
    assert (transfer.recommended.speedup, transfer.exploratory) == (pytest.approx(2), False)
    assert "use threshold(tau=0.8) for all 2 tasks" in finished[2]


def test_the_transfer_runs_on_the_cells_own_items_and_decodes_none_twice(finished):
    own, other = (SweepFolder(finished[1] / f"tiny_hard_seed0{suffix}") for suffix in ("", "_transfer"))
    held_out = [
        [item for item, row in one.items().items() if row["split"] == "holdout"] for one in (own, other)
    ]
    assert held_out[0] == held_out[1]
    item = (0, int(held_out[0][-1], 16), 0)
    assert [one.recipe.rule.name for one in finished[3] if one.seed == item].count("quota") == 1


def test_a_recipe_with_a_part_that_the_tasks_share_is_one_candidate(spec, tmp_path):
    spec |= {"seed": 0, "space": {"rule": {"learn2pd": {"theta": 0.9}}}, "budget": {"trials": 2}}
    assert swept(spec, tmp_path / "out").returncode == 0
    (candidate,) = maskfront.load_results(tmp_path / "out").transfers[0].candidates
    assert (candidate.winner_of, candidate.confirmed) == (["easy", "hard"], True)
    assert candidate.recipe["rule"]["part"].startswith(str(tmp_path / "out" / "tiny_easy_seed0"))


def test_the_same_command_decodes_nothing_again_even_after_a_move_or_damage(finished, tmp_path):
    spec, out, stdout, _ = finished
    moved, backend = shutil.copytree(out, tmp_path / "moved"), ByTask()
    (moved / "study.json").write_text("{")
    assert_refused(run("status", moved), "study.json is damaged")
    again = swept(spec, moved, backend=backend)
    assert (again.returncode, backend.requests) == (0, [])
    assert again.stdout.replace(str(moved), str(out)) == stdout
    forecast = json.loads(swept(spec, moved, "--dry-run", "--json").stdout)
    assert (forecast["seconds"], forecast["model_loads"]) == (0, 0)


def test_a_relabelled_cell_keeps_its_folder_and_a_new_seed_is_added(finished, tmp_path):
    spec, out, backend = finished[0], shutil.copytree(finished[1], tmp_path / "out"), ByTask()
    assert (
        swept(
            spec | {"model": [{"name": "tiny", "as": "new"}], "seed": [0, 1, 2]}, out, backend=backend
        ).returncode
        == 0
    )
    assert {request.seed[0] for request in backend.requests} == {2}
    assert [cell.folder[:4] for cell in maskfront.load_results(out).cells] == ["tiny"] * 4 + ["new_"] * 2


def test_a_failing_cell_does_not_stop_the_rest_and_is_resumed(spec, tmp_path):
    out, spec["seed"] = tmp_path / "out", 0
    first = swept(spec, out, backend=ByTask(broken=["easy"]))
    assert (first.returncode, states(out)) == (1, ["failed", "finished"])
    assert "Failed: tiny on easy, seed 0: every worker was lost" in first.stdout
    assert "not compared across tasks, since its sweep of easy failed" in first.stdout
    assert "every worker was lost" in run("status", out).stdout
    second = swept(spec, out)
    assert (second.returncode, states(out)) == (0, ["finished", "finished"])
    assert maskfront.load_results(out).cells[1].start_from == []


def test_an_interrupted_study_says_where_it_stopped(spec, tmp_path):
    class Interrupted(ByTask):
        def close(self):
            """It is called on the main thread, which is where Ctrl-C arrives."""
            if len({request.seed[0] for request in self.requests}) > 1:
                raise KeyboardInterrupt

    result = swept(spec, tmp_path / "out", backend=Interrupted())
    assert result.returncode == 1
    assert "the same command resumes" in result.stderr
    assert states(tmp_path / "out") == ["finished", "finished", "stopped", "waiting"]
    assert "not running; its command resumes it" in run("status", tmp_path / "out").stdout
    assert "seed 1 is waiting, so the tables lack it" in run("report", tmp_path / "out").stderr


def test_no_cell_starts_from_one_that_searched_its_held_out_items(spec, tmp_path):
    """The first task searches items that the third holds out, and the second starts from the first."""
    easy, hard = spec["task"]
    wide = {**easy, "as": "wide", "with": {"items": {"search": 50, "holdout": 40}}}
    with scripted():
        study = maskfront.sweep(
            spec | {"task": [wide, hard, easy], "seed": 0}, out=tmp_path / "out", progress=False
        )
    assert [cell.start_from for cell in study.cells] == [[], ["tiny_wide_seed0"], []]
    assert study.transfers[0].exploratory


def test_a_cell_that_comes_to_hold_out_what_its_sources_saw_is_exploratory(finished, tmp_path):
    out = shutil.copytree(finished[1], tmp_path / "out")
    plan = plan_study(read_sweep_or_study(finished[0] | {"study": {"warm_start": False}}), out)
    source, cell = plan.cells[:2]
    source.informed_by.add(cell.plan.items.holdout[0].item.place)
    warm_start(cell, plan)
    assert cell.plan.overlaps == {str(out / "tiny_easy_seed0"): 1}
    assert cell.informed_by > source.informed_by


def test_the_items_of_a_fit_and_of_the_users_own_start_count_as_seen(finished, tmp_path):
    spec = finished[0] | {"seed": 0, "start_from": [str(finished[1] / "tiny_hard_seed1")]}
    with warnings.catch_warnings(action="ignore"):
        easy, hard = plan_study(read_sweep_or_study(spec), tmp_path / "out").cells
    assert easy.informed_by & item_keys(hard.plan.items.holdout)
    fitted, unused = easy.plan.items.spare[:2]
    easy.plan.parts["tracelock"] = Part("tracelock", "tiny", {}, items=[fitted.id])
    easy.note_fits()
    assert [case.item.place in easy.informed_by for case in (fitted, unused)] == [True, False]


def test_finished_cells_stay_in_the_tables_while_the_study_is_extended(finished, tmp_path):
    out = shutil.copytree(finished[1], tmp_path / "out")
    with patch("maskfront.studies.run.run_sweep", side_effect=KeyboardInterrupt):
        swept(finished[0] | {"seed": [2, 0, 1]}, out)
    assert states(out) == ["stopped", "waiting", *["finished"] * 4]


def test_a_dry_run_forecasts_the_whole_and_names_what_cannot_run(spec, tmp_path):
    forecast = json.loads(swept(spec, tmp_path / "out", "--dry-run", "--json").stdout)
    assert (len(forecast["cells"]), forecast["model_loads"]) == (4, 1)
    twice = spec | {"model": ["tiny", {"name": "tiny", "as": "again"}], "seed": 0}
    assert json.loads(swept(twice, tmp_path / "out", "--dry-run", "--json").stdout)["model_loads"] == 1
    assert (
        forecast["seconds"]
        > sum(cell["seconds"] for cell in forecast["cells"]) + forecast["transfer_seconds"]
        > 0
    )
    (tmp_path / "hard.csv").unlink()
    result = swept(spec, tmp_path / "out", "--dry-run")
    assert result.returncode == 2
    assert "4, of which 2 are to run" in result.stdout
    assert "error: tiny on hard, seed 1" in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_causal_lm_is_the_autoregressive_comparison(spec, tmp_path):
    causal = copied(GOLDEN / "sdar", tmp_path / "qwen", ["auto_map"], model_type="qwen3")
    entry = {"name": str(causal), "with": {"finalists": 2, "baseline": {"block": 4}}}
    spec |= {"model": ["tiny", entry], "task": spec["task"][:1], "seed": 0, "aim": "methods"}
    spec["baseline"] |= {"block": 8, "cache": "dual"}
    result = swept(spec, tmp_path / "out")
    assert result.returncode == 0, result.stderr
    assert "so it leaves out its finalists, baseline.block" in result.stderr
    study = maskfront.load_results(tmp_path / "out")
    ours, theirs = study.cells
    assert (theirs.is_autoregressive, theirs.front.trials, theirs.front.warnings) == (True, 1, [])
    assert theirs.front.environment.data_fingerprint == ours.front.environment.data_fingerprint
    assert theirs.front.baseline.recipe["length"] == 16
    assert "Speed-up over it" in result.stdout
    assert StudyContent(study).autoregressive_table().texts[0][-1] == "3.20"
    theirs.front.environment.hardware = "another"
    assert StudyContent(study).autoregressive_table().texts[0][-1] == ""


def test_sweeps_are_joined_as_seeds_only_if_nothing_else_differs(finished, tmp_path):
    folders = [finished[1] / f"tiny_{task}_seed{seed}" for task in ("easy", "hard") for seed in (0, 1)]
    other = shutil.copytree(folders[0], tmp_path / "other")
    manifest = SweepFolder(other).manifest()
    manifest.spec |= {"seed": 2, "margin": 0.2}
    SweepFolder(other).write_manifest(manifest)
    cells = maskfront.load_results(*folders, other, folders[0]).cells
    assert [(cell.model, cell.task.split()[1], cell.seed) for cell in cells] == [
        *(("tiny", f"{task}.csv", seed) for task in ("easy", "hard") for seed in (0, 1)),
        ("tiny (other)", "easy.csv", 2),
    ]
    result = run("report", *folders, "--export", tmp_path / "paper")
    assert str(tmp_path / "paper" / "report.html") in result.stdout.split("\n")
    assert "3.20 ± 0.00" in (tmp_path / "paper/tables/main.md").read_text()
    assert "tiny on exact_match hard.csv, seed 1" in (tmp_path / "paper/report.html").read_text()


def test_studies_of_different_seeds_are_joined_as_one(finished, tmp_path):
    halves = [StudyFolder(shutil.copytree(finished[1], tmp_path / name)) for name in "ab"]
    for seed, half in enumerate(halves):
        study = half.read()
        study.cells = [cell for cell in study.cells if cell.seed == seed]
        half.write(study)
    joined = maskfront.load_results(tmp_path / "a", tmp_path / "b")
    assert ([cell.model for cell in joined.cells], len(joined.transfers)) == (["tiny"] * 4, 1)
    assert "lack a seed" not in StudyContent(joined).notes
    joined.cells[0].front = None
    assert "lack a seed" in StudyContent(joined).notes
    assert maskfront.load_results(finished[1], tmp_path / "b").cells[-1].model == "tiny (b)"


def test_a_study_and_a_sweep_are_not_taken_for_each_other(finished):
    spec, out, _, _ = finished
    with pytest.raises(UserError, match="is a study of several sweeps"):
        maskfront.load_study(out)
    assert_refused(swept(spec, out / "tiny_easy_seed0"), "holds files but no study")
    assert_refused(run("report", out, "--export", out), "a folder of its own")

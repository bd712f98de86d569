"""An edit to a user's code, or to what it imports, never leaves an earlier result standing."""

import importlib
import time
import warnings

import pytest

from maskfront import user_code
from maskfront.config.spec import read_spec
from maskfront.errors import UserError
from maskfront.fingerprints import fingerprint
from maskfront.records.folder import SweepFolder
from maskfront.records.manifest import Manifest
from maskfront.sweeps.comparison import plan_comparison
from maskfront.sweeps.planning.planner import make_plan
from maskfront.user_code import pins
from tests.records.sweeps import finished

RULE = """
import numpy, helper
from maskfront.methods import Move, Rule

class Mine(Rule):
    def step(self, canvas, seen):
        return Move(canvas.masked[: helper.N])
"""
OUTER = """
from maskfront.methods import Methods, Rule, parameter
from maskfront_workloads.rules.quota import Quota

class Outer(Rule):
    base: Rule = parameter(Quota(), "the rule that decides", search=Methods("quota", "mine:Mine"))

    def step(self, canvas, seen):
        return self.base.step(canvas, seen)
"""
SCORER = "import helper\ndef mark(output, answer): return helper.N / 10\n"


def plan_of(out, task="puzzles", **space):
    keys = {"model": "tiny", "task": task, "items": {"search": 2, "holdout": 0}, "baseline": {"length": 16}}
    return make_plan(read_spec(keys | {"space": space or {"rule": ["threshold"]}}), out)


def record(plan, sources):
    """Give the plan's folder the manifest that a run would leave."""
    manifest = Manifest(
        name="mine",
        spec={},
        model="tiny",
        model_identity=plan.model.info.identity,
        task=plan.spec.task.name,
        search_fingerprint=plan.search_fingerprint,
        sources=sources,
    )
    with plan.folder.locked():
        plan.folder.write_manifest(manifest)


@pytest.fixture
def has_outputs(monkeypatch):
    monkeypatch.setattr(SweepFolder, "decoded_recipes", lambda self: ['{"rule": {"name": "mine:Mine"}}'])


@pytest.fixture
def task(project):
    project.write(marks=SCORER, helper="N = 1")
    (project.path / "items.csv").write_text("prompt,answer\n" + "".join(f"{n}+1,A\n" for n in range(8)))
    files = {"data": str(project.path / "items.csv"), "function": f"{project.path / 'marks.py'}:mark"}
    return {"name": "function", **files}


@pytest.mark.parametrize(
    "text",
    [
        "from lib import deep",
        "def later():\n    import lib.deep",
        "import importlib\ndef later(): importlib.import_module('lib.deep')",
        "from lib.near import N",
    ],
)
def test_each_form_of_import_is_followed(project, text):
    def source_with(deep):
        project.restart()
        project.write(mine=text, lib__near="from .deep import N", lib__deep=deep, unused=deep * 2)
        return user_code.module_source("mine", ["mine"])

    assert source_with("N = 1\n") == source_with("N = 1\n") != source_with("N = 2\n")


def test_libraries_and_files_that_are_not_imported_are_no_part_of_the_hash(project):
    text = "import json, numpy, maskfront\nfrom typing import TYPE_CHECKING\nif TYPE_CHECKING: import helper"
    project.write(mine=text, helper="N = 1")
    assert user_code.module_source("mine", ["mine"]) == text.encode()


def test_a_module_that_is_imported_after_an_edit_runs_the_text_that_was_hashed(project):
    project.write(mine="def n():\n    import helper\n    return helper.N", helper="N = 1")
    module = user_code.import_module("mine")
    user_code.module_source("mine", ["mine"])
    project.write(helper="N = 2")
    assert module.n() == 1


def test_an_actor_runs_the_drivers_text_in_place_of_its_own_files(project):
    project.write(mine="from helper import N\nM = 1", helper="N = 1")
    user_code.module_source("mine", ["mine"])
    sent = list(pins.pinned.values())
    project.restart()
    project.write(mine="from helper import N\nM = 2", helper="N = 2")
    pins.receive(sent)
    module = importlib.import_module("mine")
    assert (module.M, module.N) == (1, 1)


def test_an_edit_after_the_import_is_refused_until_the_modules_are_reloaded(project):
    project.write(mine="from helper import N", helper="N = 1")
    module = user_code.import_module("mine")
    time.sleep(0.05)  # A file's times are coarser than the clock.
    project.write(helper="N = 22")
    time.sleep(0.05)
    for name in ("helper", "mine"):
        with pytest.raises(UserError, match=r"has changed in .*helper\.py"):
            user_code.module_source("mine", ["mine"])
        importlib.reload(importlib.import_module(name))
    assert user_code.module_source("mine", ["mine"]).startswith(b"from helper import N")
    assert module.N == 22


@pytest.mark.usefixtures("has_outputs")
@pytest.mark.parametrize("rule", [["mine:Mine"], ["outer:Outer"]], ids=["own", "nested"])
def test_a_folder_is_refused_after_an_edit_to_what_its_rule_imports(project, tmp_path, rule):
    project.write(mine=RULE, outer=OUTER, helper="N = 1")
    first = plan_of(tmp_path / "out", rule=rule)
    record(first, first.sources)
    project.restart()
    assert plan_of(tmp_path / "out", rule=rule).sources == first.sources
    project.restart()
    project.write(helper="N = 2")
    with pytest.raises(UserError, match="an earlier version of mine:Mine"):
        plan_of(tmp_path / "out", rule=rule)


def test_eval_takes_a_new_folder_after_an_edit_to_what_its_rule_imports(project):
    def folder_with(helper):
        project.restart()
        project.write(mine=RULE, helper=helper)
        plan = plan_comparison("tiny", "puzzles", ["quota", "mine:Mine"], items=4)
        record(plan, plan.sources)
        return plan.folder.location

    assert folder_with("N = 1") == folder_with("N = 1") != folder_with("N = 2")


@pytest.mark.usefixtures("has_outputs")
def test_a_released_folder_that_hashed_only_the_rules_file_resumes(project, tmp_path):
    project.write(mine=RULE, helper="N = 1")
    record(plan_of(tmp_path / "out", rule=["mine:Mine"]), {"mine:Mine": fingerprint(RULE.encode().hex())})
    with pytest.warns(UserWarning, match="no record of the modules that mine:Mine imports"):
        plan = plan_of(tmp_path / "out", rule=["mine:Mine"])
    assert plan.changed_sources(plan.stored_manifest()) == []


def test_an_edit_to_what_a_scorer_imports_changes_its_fingerprint(project, task, tmp_path):
    def fingerprint_with(helper):
        project.restart()
        project.write(helper=helper)
        plan = plan_of(tmp_path / "out", task)
        record(plan, plan.sources)
        return plan.scorer_fingerprint

    first, again, edited, restored = map(fingerprint_with, ["N = 1", "N = 1", "N = 2", "N = 1"])
    assert first == again == restored != edited


def test_a_released_folder_keeps_its_scores_until_what_its_scorer_imports_is_edited(project, task, tmp_path):
    plan = plan_of(tmp_path / "out", task)
    released = fingerprint(plan.spec.task.as_dict(), SCORER.encode().hex())
    front = finished(tmp_path / "out").front()
    front.environment.scorer_fingerprint = released
    plan.folder.write_front(front)
    record(plan, {})
    with pytest.warns(UserWarning, match="no record of the modules that its scorer imports"):
        record(plan, plan.sources)
    with warnings.catch_warnings(action="error"):
        assert plan_of(tmp_path / "out", task).scorer_fingerprint == released
    project.restart()
    project.write(helper="N = 2")
    assert plan_of(tmp_path / "out", task).scorer_fingerprint != released

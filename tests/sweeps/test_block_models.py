"""Sweeps of the block models: what is planned for each family, and a small run of each golden checkpoint."""

import json

import pytest

from maskfront.config.spec import read_spec
from maskfront.errors import UserError
from maskfront.records.folder import SweepFolder
from maskfront.sweeps.planning.planner import make_plan
from maskfront.sweeps.resume import open_manifest
from tests.backbones.folders import copied
from tests.commands import assert_refused, run
from tests.models import GOLDEN

FAMILIES = ["sdar", "llada2", "nemotron", "diffusion_gemma"]


@pytest.fixture
def spec(tmp_path):
    rows = [f"Question {number}?,{number}\n" for number in range(12)]
    (tmp_path / "items.csv").write_text("prompt,answer\n" + "".join(rows))

    def build(model, **keys):
        task = {"name": "exact_match", "data": str(tmp_path / "items.csv")}
        return {"model": str(GOLDEN / model), "task": task, **keys}

    return build


@pytest.mark.parametrize(
    ("family", "baseline", "blocks", "rules"),
    [
        ("sdar", "threshold(tau=0.85), block 4", (4, 8, 16), {"edit", "axon", "asrd", "wino"}),
        ("llada2", "threshold(tau=0.95), block 32", (8, 16, 32, 64), {"edit", "axon", "asrd"}),
        ("nemotron", "threshold, block 32", (8, 16, 32, 64), {"self_speculate", "axon"}),
        ("diffusion_gemma", "renoise, block 8, temperature 1", (4, 8, 16, 32), {"renoise"}),
    ],
)
def test_the_default_baseline_and_space_follow_the_family(family, baseline, blocks, rules, spec, tmp_path):
    plan = make_plan(read_spec(spec(family, baseline={"length": 64})), tmp_path / "out")
    assert (plan.baseline.label, plan.space.domains["block"].values) == (baseline, blocks)
    assert plan.space.domains["cache"].values == ("none",)
    assert rules <= set(plan.space.rules.by_name)
    assert {"dream", "mdlm", "prophet"}.isdisjoint(plan.space.rules.by_name)


def test_a_filter_is_fitted_for_its_own_block_beside_a_rule_that_has_none(tmp_path):
    keys = {"model": "tiny-block", "task": "chains", "baseline": {"rule": "quota", "block": 16}}
    plan = make_plan(read_spec(keys | {"space": {"rule": ["tracelock", "learn2pd"]}}), tmp_path / "out")
    assert (plan.widest("learn2pd"), plan.widest("tracelock")) == (16, plan.longest)


def test_the_default_space_of_a_masked_model_gains_no_rule_of_the_block_models(tmp_path):
    plan = make_plan(read_spec("demo"), tmp_path / "out")
    assert {"edit", "renoise", "self_speculate"}.isdisjoint(plan.space.rules.by_name)


def test_a_cache_or_a_rule_that_was_asked_for_is_not_dropped_silently(spec, tmp_path):
    space = {"cache": ["none", "dual"], "rule": ["threshold", "prophet"]}
    with pytest.warns(UserWarning, match="space.") as caught:
        make_plan(read_spec(spec("sdar", space=space)), tmp_path / "out")
    said = " ".join(str(one.message) for one in caught)
    assert "prophet is not defined" in said
    assert "always has an exact cache" in said
    with pytest.raises(UserError, match="baseline: quota is not defined"):
        make_plan(read_spec(spec("diffusion_gemma", baseline={"rule": "quota"})), tmp_path / "out")


def test_a_part_is_not_fitted_for_a_model_that_its_method_cannot_run_on(spec):
    given = spec("diffusion_gemma")
    result = run("fit", "tracelock", "--model", given["model"], "--task", json.dumps(given["task"]))
    assert_refused(result, "tracelock is not defined for", "diffusion_gemma")


@pytest.mark.usefixtures("ray_cluster")
@pytest.mark.parametrize("family", FAMILIES)
def test_a_small_sweep_runs_on_the_golden_checkpoint(family, spec, tmp_path):
    sizes = {"items": {"search": 3, "holdout": 3, "timing": 1}, "budget": {"trials": 4}, "finalists": 2}
    sizes["max_concurrent_trials"] = 2
    keys = spec(family, baseline={"length": 8, "block": 8}, workers={"gpus": 0}, dtype="float32", **sizes)
    (tmp_path / "spec.yaml").write_text(json.dumps(keys))
    result = run("sweep", tmp_path / "spec.yaml", "--out", tmp_path / "out")
    assert result.returncode == 0, result.stderr
    assert "Prompts are raw text, since the model has no chat template" in result.stderr
    folder = SweepFolder(tmp_path / "out")
    assert [trial.status for trial in folder.trials()] == ["complete"] * 4
    assert folder.front().baseline.latency_s > 0
    assert folder.report.is_file()


@pytest.mark.parametrize("has_out", [True, False], ids=["with --out", "in the default folder"])
def test_a_sweep_resumes_at_its_stored_commit_after_the_hubs_branch_has_moved(has_out, hub, spec, tmp_path):
    model, out = copied(GOLDEN / "sdar", tmp_path / "model"), tmp_path / "out" if has_out else None
    first, parsed = hub.push("lab/model", model), read_spec({**spec("sdar"), "model": "lab/model"})
    begun = make_plan(parsed, out)
    with begun.folder.locked():
        begun.folder.write_manifest(open_manifest(begun))
    (model / "README.md").write_text("Edited.")
    second = hub.push("lab/model", model)

    with pytest.warns(UserWarning, match=f"now lab/model@{second}, but this sweep goes on with"):
        resumed = make_plan(parsed, out)
    assert (resumed.folder.location, resumed.model.checkpoint.revision) == (begun.folder.location, first)
    assert make_plan(parsed, tmp_path / "new").model.checkpoint.revision == second
    pinned = read_spec({**spec("sdar"), "model": f"lab/model@{second}"})
    assert make_plan(pinned, None).folder.location != begun.folder.location

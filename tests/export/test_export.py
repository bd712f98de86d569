"""`maskfront export`. The expected keys are those that SGLang 1.0.1 and vLLM 0.35.0 read."""

import json
import os
import shlex
import subprocess
from dataclasses import replace

import pytest
import yaml

import maskfront
from maskfront.backbones.description import describe
from maskfront.export import NotExportable
from maskfront.export.target import load_target
from maskfront.methods import Recipe
from maskfront.records.folder import SweepFolder
from maskfront.records.front import UnderLoad
from tests.backbones.folders import copied, edit_json
from tests.backbones.test_adapters import adapter_in
from tests.commands import assert_refused, run
from tests.models import GOLDEN
from tests.serving.fronts import point, swept

EDIT = {"name": "edit", "tau": 0.6, "tau_edit": 0.3, "post_steps": 2}
RENOISE = {"name": "renoise", "steps": 20, "gamma": 0.3, "t_min": 0.2, "t_max": 0.9}
RENOISE |= {"stable_steps": 2, "stop_entropy": 0.01}
SCHEDULE = {"t_min": 0.2, "t_max": 0.9, "stability_threshold": 2, "confidence_threshold": 0.01}
THRESHOLD = {"name": "threshold", "tau": 0.7}


def translated(target, family, recipe, **unknown):
    info = describe(str(GOLDEN / family)).info
    usual = {"length": 16, "block": 8, "temperature": int(family == "diffusion_gemma")}
    data = Recipe.model_validate(usual | recipe).resolved(info).as_dict()
    return load_target(target).translate(data | unknown, info)


@pytest.mark.parametrize(
    ("family", "rule", "algorithm", "config"),
    [
        ("sdar", THRESHOLD, "LowConfidence", {"threshold": 0.7}),
        ("llada2", "quota", "LowConfidence", {"threshold": 1.0}),
        ("sdar", {"name": "quota", "steps": 16}, "LowConfidence", {"threshold": 1.0}),
        (
            "llada2",
            EDIT,
            "JointThreshold",
            {"threshold": 0.6, "edit_threshold": 0.3, "max_post_edit_steps": 2},
        ),
        ("nemotron", THRESHOLD, "NemotronFastDiffuser", {"threshold": 0.7}),
        ("nemotron", {"name": "threshold", "tau": 2}, "NemotronFastDiffuser", {"threshold": 1.0}),
        (
            "diffusion_gemma",
            RENOISE,
            "Gemma4Renoise",
            {"max_denoising_steps": 20, "sampler_config": {"entropy_bound": 0.3}, **SCHEDULE},
        ),
    ],
)
def test_sglangs_keys(family, rule, algorithm, config):
    found = translated("sglang", family, {"rule": rule})
    assert (found.algorithm, found.config) == (algorithm, {"block_size": 8, **config})
    assert found.request == {"max_tokens": 16} | ({} if rule is RENOISE else {"temperature": 0})


@pytest.mark.parametrize(
    ("family", "recipe", "steps", "options"),
    [
        ("diffusion_gemma", {"rule": RENOISE}, 20, {"entropy_bound": 0.3, **SCHEDULE}),
        (
            "nemotron",
            {"rule": THRESHOLD, "temperature": 0.5},
            8,
            {"selection_policy": "confidence_threshold", "confidence_threshold": 0.7, "temperature": 0.5},
        ),
        (
            "nemotron",
            {"rule": {"name": "quota", "per_step": 4}},
            2,
            {"selection_policy": "low_confidence", "temperature": 0},
        ),
    ],
)
def test_vllms_keys(family, recipe, steps, options):
    found = translated("vllm", family, recipe)
    assert found.config == {"canvas_length": 8, "max_denoising_steps": steps, "model_options": options}
    assert ("opens each block as all masks" in " ".join(found.notes)) == (family == "nemotron")


@pytest.mark.parametrize(
    ("target", "family", "recipe", "words"),
    [
        ("sglang", "sdar", {"rule": "eb"}, "no rule 'eb'"),
        ("sglang", "llada2", {"rule": "hierarchy"}, "no rule 'hierarchy'"),
        ("vllm", "nemotron", {"rule": "credit"}, "no rule 'credit'"),
        (
            "sglang",
            "sdar",
            {"rule": "tests.serving.rules:Poisonous"},
            "no rule 'tests.serving.rules:Poisonous'",
        ),
        ("sglang", "sdar", {"rule": THRESHOLD | {"per_step": 2}}, "rule.per_step"),
        ("sglang", "llada2", {"rule": EDIT | {"per_step": 2}}, "rule.per_step"),
        ("sglang", "sdar", {"rule": {"name": "quota", "per_step": 2}}, "rule.per_step"),
        ("sglang", "sdar", {"rule": {"name": "quota", "steps": 8}}, "rule.steps"),
        ("sglang", "sdar", {"rule": {"name": "quota", "order": "entropy"}}, "rule.order"),
        ("sglang", "sdar", {"temperature": 0.5}, "temperature"),
        ("sglang", "sdar", {"guidance": {"name": "cfg", "omega": 1}}, "guidance"),
        ("sglang", "sdar", {"forbid_eos": True}, "forbid_eos"),
        ("sglang", "sdar", {"defer_eos": True}, "defer_eos"),
        ("sglang", "nemotron", {"rule": EDIT}, "no rule 'edit'"),
        ("sglang", "nemotron", {"rule": "self_speculate"}, "no rule 'self_speculate'"),
        ("sglang", "nemotron", {"block": 1}, "block"),
        ("sglang", "nemotron", {"ban_mask": False}, "ban_mask"),
        ("sglang", "diffusion_gemma", {"rule": RENOISE | {"t_min": 0.9}}, "t_min"),
        ("sglang", "diffusion_gemma", {"rule": RENOISE | {"noise_seed": 1}}, "noise_seed"),
        ("vllm", "diffusion_gemma", {"rule": RENOISE | {"gamma": 0}}, "gamma"),
        ("vllm", "diffusion_gemma", {"rule": RENOISE, "temperature": 0}, "temperature"),
        ("vllm", "diffusion_gemma", {"rule": RENOISE, "top_p": 0.9}, "top_p"),
        ("vllm", "nemotron", {"rule": {"name": "threshold", "tau": 1}}, "rule.tau"),
        ("vllm", "nemotron", {"rule": {"name": "quota", "per_step": 3}}, "divides the block"),
    ],
)
def test_what_an_engine_cannot_express_is_refused(target, family, recipe, words):
    with pytest.raises(NotExportable, match=words):
        translated(target, family, recipe)


def test_a_key_that_is_new_to_the_export_is_refused_and_speculation_is_dropped():
    suffix = Recipe.model_validate({"suffix": "dpad"}).as_dict()["suffix"]
    unknowns = {"novel": {"novel": 1}, "rule.novel": {"rule": THRESHOLD | {"novel": 1}}}
    for key, unknown in (unknowns | {"suffix": {"suffix": suffix}}).items():
        with pytest.raises(NotExportable, match=f"no setting for `{key}`"):
            translated("sglang", "sdar", {}, **unknown)
    guessing = translated("sglang", "sdar", {"speculate": 3})
    assert guessing.config == translated("sglang", "sdar", {}).config
    assert "`speculate` is dropped" in guessing.notes[-1]


def launched(folder, program, tmp_path):
    """Run launch.sh with a stand-in for the engine. Returns its working folder and its arguments."""
    stand_in = tmp_path / "bin" / program
    stand_in.parent.mkdir()
    stand_in.write_text('#!/bin/sh\nprintf "%s\\0" "$PWD" "$@"\n')
    stand_in.chmod(0o755)
    env = {"PATH": f"{stand_in.parent}:{os.defpath}"}
    done = subprocess.run([folder / "launch.sh", "--port", "1"], env=env, cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout.decode().split("\0")[:-1]


def test_the_script_launches_sglang_with_its_file_whatever_the_paths_hold(tmp_path):
    model = copied(GOLDEN / "llada2", tmp_path / "it's $(a) model")
    points = [point(0, {"block": 8}), point(1, {"rule": EDIT, "block": 8})]
    sweep, out = swept(tmp_path / "sweep\necho oops", points, model=model, dtype="bfloat16"), tmp_path / "o t"
    result = run("export", sweep, "--to", "sglang", "--out", out)
    assert result.returncode == 0, result.stderr
    assert launched(out, "python", tmp_path) == [
        *(str(out), "-m", "sglang.launch_server", "--model-path", str(model), "--trust-remote-code"),
        *("--dtype", "bfloat16", "--max-running-requests", "8", "--dllm-algorithm", "JointThreshold"),
        *("--dllm-algorithm-config", "recipe.yaml", "--port", "1"),
    ]
    config = {"block_size": 8, "threshold": 0.6, "edit_threshold": 0.3, "max_post_edit_steps": 2}
    assert yaml.safe_load((out / "recipe.yaml").read_text()) == config
    verify = shlex.join(["maskfront", "verify", f"{sweep}:1", "--endpoint", "http://127.0.0.1:30000/v1"])
    for words in ("SGLang 1.0.1", verify, "SGLang takes token 156895 for the mask"):
        assert words in result.stdout


def test_a_published_name_launches_vllm(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    points = [point(0, {"rule": RENOISE, "block": 8, "temperature": 1})]
    maskfront.publish(swept(tmp_path / "sweep", points, model=GOLDEN / "diffusion_gemma", name="gemma"))
    done = json.loads(run("export", "gemma", "--to", "vllm", "--json").stdout)
    assert (done["engine"], done["verify"][2]) == ("vLLM 0.35.0", "gemma@1:0")
    _, *words, config, _, _ = launched(tmp_path / "gemma-vllm", "vllm", tmp_path)
    assert words == ["serve", str(GOLDEN / "diffusion_gemma"), "--max-num-seqs", "4", "--diffusion-config"]
    written = json.loads((tmp_path / "gemma-vllm" / "diffusion-config.json").read_text())
    assert json.loads(config) == written == done["config"]


@pytest.fixture
def sweep(tmp_path):
    points = [
        point(0, {"rule": THRESHOLD, "block": 4}, latency_s=8),
        point(1, {"rule": "eb", "block": 4}, latency_s=2),
        point(2, {"rule": THRESHOLD, "block": 16}, latency_s=2.1, verdict="inconclusive"),
        point(3, {"rule": "factor", "block": 4}, latency_s=2.2),
        point(4, {"rule": THRESHOLD, "block": 12}, latency_s=2.3, broken_constraints=["quality"]),
        point(5, {"rule": THRESHOLD, "block": 8}, latency_s=3),
    ]
    return swept(tmp_path / "sweep", points, model="tiny-block")


def test_a_refusal_names_the_nearest_confirmed_recipe_and_the_command_that_exports_it(sweep, tmp_path):
    out = tmp_path / "out"
    result = run("export", sweep, "--to", "sglang", "--out", out)
    assert_refused(
        result, "no rule 'eb'", "trial 5 (threshold(tau=0.7), block 8)", "1.50 times", "target: sglang"
    )
    assert not out.exists()
    assert run(*shlex.split(result.stderr.split("`")[1])[1:]).returncode == 0
    assert yaml.safe_load((out / "recipe.yaml").read_text()) == {"block_size": 8, "threshold": 0.7}


def test_what_qualifies_a_verdict_is_in_the_script(tmp_path):
    def script(name, holdout, chat, broken):
        sweep = swept(
            tmp_path / name,
            [point(0, {"block": 4}, broken_constraints=broken)],
            model="tiny-block",
            chat=chat,
        )
        edit_json(sweep / "front.json", holdout={"items": 9, "margin": 0.1, "looks": 2} | holdout)
        assert run("export", sweep, "--to", "sglang", "--out", tmp_path / "out").returncode == 0
        return (tmp_path / "out" / "launch.sh").read_text()

    plain = script("a", {"exploratory": False}, True, [])
    qualified = script("b", {"exploratory": True}, False, ["latency_p95"])
    for words in ("is exploratory", "limit on latency_p95", "/v1/completions"):
        assert (words in plain, words in qualified) == (False, True)


def test_under_a_load_its_figures_choose_the_point_and_size_the_batch(tmp_path):
    def loaded(trial, rule, block, alone_s, mean_s):
        seconds = dict.fromkeys(("mean_s", "p50_s", "p95_s", "p99_s", "first_token_p95_s"), mean_s)
        figures = UnderLoad(requests=100, requests_per_s=1, tokens_per_s=1, **seconds)
        return point(trial, {"rule": rule, "block": block}, latency_s=alone_s, under_load=figures)

    points = [loaded(0, "quota", 4, 8, 30), loaded(1, THRESHOLD, 16, 1, 20), loaded(2, THRESHOLD, 8, 3, 12)]
    sweep = swept(tmp_path / "sweep", [*points, loaded(3, "eb", 4, 1, 13)], model="tiny-block")
    edit_json(sweep / "sweep.json", spec=SweepFolder(sweep).manifest().spec | {"concurrency": 24})
    arguments = ["--to", "sglang", "--out", tmp_path / "out"]
    assert_refused(run("export", f"{sweep}:3", *arguments), "is trial 2", "0.92 times")
    done = json.loads(run("export", f"{sweep}:fastest", *arguments, "--json").stdout)
    assert done["config"]["block_size"] == 8
    assert "--max-running-requests 24 " in shlex.join(done["command"])


def test_other_refusals(sweep, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_refused(run("export", sweep, "--to", "vllm"), "vLLM 0.35.0 does not run 'tiny-block' (sdar)")
    assert_refused(run("export", swept(tmp_path / "masked"), "--to", "sglang"), "does not run 'tiny' (llada)")
    assert_refused(run("export", sweep, "--to", "slang"), "Did you mean 'sglang'?")
    alone = swept(tmp_path / "alone", [point(0, {"rule": "eb", "block": 4})], model="tiny-block")
    assert_refused(run("export", alone, "--to", "sglang"), "No confirmed recipe")
    assert_refused(run("export", f"{sweep}:2", "--to", "sglang"), "is not confirmed", "--allow-unconfirmed")
    assert "is not confirmed" in run("export", f"{sweep}:2", "--to", "sglang", "--allow-unconfirmed").stdout


def test_an_earlier_export_is_replaced_and_a_users_file_is_not(sweep, tmp_path):
    config = tmp_path / "recipe.yaml"
    config.write_text("mine")
    assert_refused(run("export", f"{sweep}:5", "--to", "sglang", "--out", tmp_path), "recipe.yaml is there")
    assert config.read_text() == "mine"
    config.unlink()
    for trial in (5, "baseline"):
        assert run("export", f"{sweep}:{trial}", "--to", "sglang", "--out", tmp_path).returncode == 0
    assert yaml.safe_load(config.read_text())["block_size"] == 4


def test_a_hub_model_is_launched_at_the_commit_that_was_measured(hub, tmp_path):
    commit = hub.push("lab/sdar", GOLDEN / "sdar")
    sweep = swept(tmp_path / "sweep", [point(0, {"block": 4})], model="lab/sdar")
    hub.push("lab/sdar", copied(GOLDEN / "sdar", tmp_path / "later", rope_theta=7.0))
    result = run("export", sweep, "--to", "sglang", "--out", tmp_path / "out")
    assert f"--model-path lab/sdar --trust-remote-code --revision {commit} " in result.stdout


def test_a_model_with_an_adapter_is_refused(tmp_path):
    model = replace(
        describe("tiny-block"), checkpoint=describe(str(adapter_in(tmp_path / "lora"))).checkpoint
    )
    assert "Merge it into the weights" in load_target("sglang").model_objection(model)

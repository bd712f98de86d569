"""`verify` on weights that are loaded in this process."""

import json
import shutil

import pytest
from safetensors.numpy import load_file, save_file

import maskfront
from maskfront.backbones.description import describe
from maskfront_workloads.tasks.own_data import ExactMatch
from tests.backbones.folders import copied, edit_json
from tests.commands import assert_refused, run
from tests.models import GOLDEN
from tests.released.stored import RELEASED
from tests.released.test_stored import register
from tests.serving.fronts import swept
from tests.verify.sweeps import evaluated, verified

pytestmark = pytest.mark.slow

TINY = describe("tiny").checkpoint.folder
PLAIN, QUICK = "{length: 16, rule: {name: quota, per_step: 4}}", "{length: 16, rule: threshold}"


class Unchanged(ExactMatch):
    compares_with_baseline = True

    def mark(self, item, output):
        return float(output == item.reference.strip())


def retrained(folder, scale):
    """`tiny`, with its final norm scaled. A small factor lowers its confidence, and -1 ruins it."""
    weights = load_file(copied(TINY, folder) / "model.safetensors")
    (name,) = [name for name in weights if "ln_f" in name]
    save_file(weights | {name: weights[name] * scale}, folder / "model.safetensors")
    return folder


def own_data(path):
    """Prompts, with what `tiny` answers to them in float32, in which `evaluated` runs."""
    model = maskfront.load("tiny", device="cpu", dtype="float32")
    prompts = [f"shuffle {a}E{b}A" for a in "BCD" for b in "ABCF"]
    decodes = model.generate_many([model.request(prompt, PLAIN) for prompt in prompts])
    rows = [f"{prompt},{one.text}\n" for prompt, one in zip(prompts, decodes, strict=True)]
    path.write_text("prompt,answer\n" + "".join(rows))
    return path


@pytest.mark.parametrize("point", ["", ":2", ":3"], ids=["greedy", "sampling", "fitted"])
@pytest.mark.filterwarnings("ignore")
def test_the_measured_weights_give_every_stored_output_from_a_folder_or_a_name(point, original, home):
    name = maskfront.publish(original, "puzzles", allow_unconfirmed=True)
    report = verified(f"{name if point else original}{point}")
    stored = json.loads((original / "front.json").read_text())["front"]
    (stored,) = [one for one in stored if one["trial"] == report["recipe"]["trial"]]
    assert (report["recipe"]["outputs_changed"], report["baseline"]["outputs_changed"]) == (0, 0)
    assert report["recipe"]["passes"] == pytest.approx(stored["metrics"]["passes"])
    assert report["against_baseline"]["interval"] == pytest.approx(stored["comparison"]["interval"])
    assert (report["model_got_worse"], report["items"], report["margin"]) == (False, 20, 0.3)
    assert report["confirmed"] or point


def test_a_ruined_model_fails_though_the_recipe_is_as_good_as_its_baseline(original, tmp_path):
    result = run("verify", original, "--model", retrained(tmp_path / "new", -1))
    assert result.returncode == 1
    for words in ("not those measured", "The recipe still holds", "The model got worse", "NOT CONFIRMED"):
        assert words in result.stdout


def test_a_recipe_that_a_sound_model_no_longer_bears_fails(original, tmp_path):
    """A model that is 30 times as sure of itself ranks positions alike, but passes every threshold."""
    report = verified(f"{original}:1", "--model", retrained(tmp_path / "new", 30))
    assert report["recipe"]["passes"] < report["recipe"]["stored_passes"]
    assert report["against_baseline"]["interval"][1] < 0
    assert (report["model_got_worse"], report["confirmed"]) == (False, False)


def test_a_part_runs_on_other_weights_with_a_warning_and_is_refused_once_changed(folder, tmp_path):
    report = verified(f"{folder}:3", "--model", retrained(tmp_path / "new", 1.001))
    assert report["model_identity"] != report["measured_identity"]
    assert report["confirmed"]
    assert "learn2pd part was fitted on the earlier weights" in report["stderr"]
    shutil.copyfile(RELEASED / "parts" / "learn2pd.safetensors", folder / "parts" / "learn2pd.safetensors")
    assert_refused(run("verify", f"{folder}:3"), "learn2pd.safetensors has changed")


def test_weights_that_were_retrained_in_place_are_the_ones_tested(home, tmp_path):
    model, data = copied(TINY, tmp_path / "model"), own_data(tmp_path / "items.csv")
    out = evaluated(tmp_path / "out", model, f"{{name: exact_match, data: {data}}}", [PLAIN], 12, margin=0.3)
    name = maskfront.publish(out)
    assert verified(name)["against_baseline"] is None
    shutil.rmtree(model)
    assert verified(name)["confirmed"]  # The registry's copy.
    retrained(model, -1)
    assert [verified(source)["model_got_worse"] for source in (name, out)] == [True, True]


def test_own_data_is_found_by_its_prompts_and_refused_by_name_when_they_are_gone(tmp_path):
    data = own_data(tmp_path / "items.csv")
    out = evaluated(tmp_path / "out", "tiny", f"{{name: exact_match, data: {data}}}", [PLAIN], 12, margin=0.3)
    header, first, *rows = data.read_text().splitlines()
    moved = tmp_path / "moved.csv"
    data.unlink()
    assert_refused(run("verify", out), "items.csv", "--set task.data=PATH")
    moved.write_text("\n".join([header, *rows]))
    assert_refused(run("verify", out, "--set", f"task.data={moved}"), "1 of the 12", "moved.csv")

    moved.write_text("\n".join([header, "shuffle HH,HH", *rows[::-1], first.split(",")[0] + ",corrected"]))
    report = verified(out, "--set", f"task.data={moved}")
    assert report["recipe"]["quality"] == report["recipe"]["stored_quality"] == pytest.approx(11 / 12)
    assert "1 stored outputs now get another score" in report["stderr"]


def test_own_code_runs_and_a_changed_rule_or_a_broken_scorer_is_refused(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    rule, scorer = tmp_path / "verified_rule.py", tmp_path / "marks.py"
    rule.write_text(
        "from maskfront.methods import Move, Rule\n\n\nclass Fours(Rule):\n"
        "    def step(self, canvas, seen):\n        return Move(seen.ranked(canvas.masked)[:4])\n"
    )
    scorer.write_text("def mark(output, reference):\n    print('marking')\n    return output == reference\n")
    task = f"{{name: function, function: '{scorer}:mark', data: {own_data(tmp_path / 'items.csv')}}}"
    out = evaluated(tmp_path / "out", "tiny", task, [PLAIN, "{length: 16, rule: 'verified_rule:Fours'}"], 12)
    assert verified(f"{out}:1")["recipe"]["quality"] == 1

    lenient = tmp_path / "lenient.py"
    lenient.write_text("def mark(output, reference):\n    return 1\n")
    assert_refused(run("verify", out, "--set", f"task.function={lenient}:mark"), "an empty answer gets full")
    manifest = json.loads((out / "sweep.json").read_text())
    edit_json(out / "sweep.json", sources=manifest["sources"] | {"verified_rule:Fours": "0" * 16})
    assert_refused(run("verify", f"{out}:1"), "the code of 'verified_rule:Fours' has changed")


def test_without_answers_a_model_that_loses_its_outputs_fails_unless_that_is_allowed(tmp_path):
    task = f"{{name: '{__name__}:Unchanged', data: {own_data(tmp_path / 'items.csv')}}}"
    same = "{length: 16, rule: {name: quota, steps: 4}}"
    out = evaluated(tmp_path / "out", "tiny", task, [PLAIN, same], 12, margin=0.3)
    ruined = retrained(tmp_path / "new", -1)
    for point in (f"{out}:1", f"{out}:baseline"):
        result = run("verify", point, "--model", ruined)
        assert result.returncode == 1
        assert "gives other outputs" in result.stdout
        assert "add --allow-new-outputs" in result.stdout
    report = verified(f"{out}:1")
    assert (report["confirmed"], report["outputs_drifted"]) == (True, False)

    report = verified(f"{out}:1", "--model", ruined, "--allow-new-outputs")
    assert (report["baseline"]["quality"], report["baseline"]["stored_quality"]) == (0, 1)
    assert report["against_baseline"]["difference"] == 0
    assert (report["confirmed"], report["model_got_worse"], report["outputs_drifted"]) == (True, None, True)


def test_what_release_0_1_0_stored_is_verified(home, tmp_path):
    report = verified(f"{RELEASED / 'raced'}:5")
    assert (report["recipe"]["outputs_changed"], report["baseline"]["outputs_changed"]) == (0, 0)

    with pytest.warns(UserWarning, match="."):
        maskfront.publish(shutil.copytree(RELEASED / "raced", tmp_path / "raced"), "now")
    (release,) = [path.parent for path in home.rglob("held_out.parquet")]
    old = shutil.copytree(release, tmp_path / "old", ignore=shutil.ignore_patterns("held_out.parquet"))
    edit_json(old / "release.json", ["held_out"], name="old")
    register(home, old)
    report = verified("old")
    assert report["baseline"]["quality"] == pytest.approx(report["baseline"]["stored_quality"])
    assert (report["baseline"]["against_stored"]["paired"], report["model_got_worse"]) == (False, False)
    assert "stores no outputs" in report["stderr"]
    assert verified("old", "--model", retrained(tmp_path / "new", -1))["model_got_worse"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--model", ""], "--model is empty"),
        (["--retries", 1], "--retries has no effect without --endpoint"),
        (["--allow-new-outputs"], "--allow-new-outputs has no effect on a task with answers"),
        (["--set", "seed=1"], "unknown key 'seed'"),
        (["--model", GOLDEN / "diffusion_gemma", "--set", "task.chat=false"], "trial 0, quota: quota is not"),
    ],
)
def test_bad_options_are_refused(arguments, words, original):
    assert_refused(run("verify", original, *arguments), words)


def test_what_has_no_verdict_to_verify_is_refused(folder, home, tmp_path):
    assert_refused(run("verify", swept(tmp_path / "none", held_out=False)), "held out no items")
    assert_refused(run("verify", f"{folder}:9"), "has no point '9'")
    assert_refused(run("verify", "nothing"), "nothing is published as 'nothing'")
    assert_refused(run("verify", tmp_path), "is not a sweep folder")
    for chunk in (folder / "outputs").glob("holdout-00000-*"):
        chunk.unlink()
    assert_refused(run("verify", folder), "lacks held-out outputs of trial 0")

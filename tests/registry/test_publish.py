import asyncio
import json
import shutil
from pathlib import Path

import pytest

import maskfront
from maskfront.backbones.description import describe
from maskfront.errors import UserError
from maskfront.registry.client import Registry
from maskfront.registry.loaded_release import LoadedRelease
from maskfront.registry.names import Reference
from maskfront.registry.release import read_release
from maskfront.serving.catalog import Catalog
from maskfront.serving.options import Options
from maskfront.tracking.client import connect
from maskfront.tracking.server import tracking_server
from maskfront_workloads.tasks.own_data import ExactMatch
from tests.commands import assert_refused, run
from tests.serving import fronts
from tests.serving.fronts import SUDOKU, point, swept, usual_points

pytestmark = pytest.mark.usefixtures("home")
TINY = describe("tiny").checkpoint.folder
STORED = Path(__file__).parents[1] / "released" / "release"


def published(*arguments):
    result = run("publish", *arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def aliases(name="puzzles"):
    return {alias: int(number) for alias, number in connect().get_registered_model(name).aliases.items()}


def test_a_name_that_the_sweeps_folder_hides_is_spelled_out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run("publish", swept(tmp_path / "puzzles", usual_points()[:2]))
    assert "'puzzles' means the sweep folder" in result.stderr
    assert Catalog(Options(name=result.stdout.split()[-1])).first.version.number == 1


def test_the_roles_go_to_confirmed_points_unless_others_are_allowed(tmp_path):
    broken = point(9, {}, quality=0.99, latency_s=1e-4, broken_constraints=["passes"])
    folder = swept(tmp_path / "sweep", [*usual_points(), broken])
    release = published(folder)
    assert release["roles"] == {
        "recommended": fronts.RECOMMENDED,
        "fastest": fronts.FASTEST,
        "best": fronts.BEST,
    }
    assert fronts.RISKY not in [one["trial"] for one in release["points"]]
    assert aliases() == {"recommended": 1, "fastest": 1, "best": 1}
    version = connect().get_model_version_by_alias("puzzles", "best")
    stored = {Path(file.path).name for file in connect().list_artifacts(version.run_id, "release")}
    assert stored >= {"release.json", "front.json", "parts"}

    printed = run("publish", folder, "--allow-unconfirmed").stdout
    assert "UNCONFIRMED (worse)" in printed
    assert "http://127.0.0.1:5000/#/models/puzzles/versions/" in printed
    with pytest.warns(UserWarning, match="puzzles@2:4 is not confirmed"):
        assert maskfront.load("puzzles@fastest").generate(SUDOKU).steps == 1


def test_a_sweep_without_a_holdout_needs_the_flag(tmp_path):
    folder = swept(tmp_path / "sweep", [point(0, {}, verdict="inconclusive")], held_out=False)
    for command in ("publish", "serve"):
        assert_refused(run(command, folder), "no point", "--allow-unconfirmed")
    assert published(folder, "--allow-unconfirmed")["roles"] == {"recommended": 0, "fastest": 0, "best": 0}


def test_rolling_back_returns_to_what_was_served_before(tmp_path):
    folder = swept(tmp_path / "sweep", usual_points()[:2])
    assert maskfront.publish(folder) == "puzzles@1"
    assert_refused(run("rollback", "puzzles"), "served before puzzles@1")
    assert maskfront.publish(folder) == "puzzles@2"
    assert "puzzles@1" in run("rollback", "puzzles").stdout
    assert maskfront.publish(folder) == "puzzles@3"
    run("rollback", "puzzles")
    assert set(aliases().values()) == {1}  # Not 2, which was taken back.
    run("rollback", "puzzles", "--to", 3)
    listed = [json.loads(line) for line in run("versions", "puzzles", "--json").stdout.splitlines()]
    assert [(one["version"], len(one["aliases"])) for one in listed] == [(3, 3), (2, 0), (1, 0)]
    assert "puzzles@1" in run("rollback", "puzzles").stdout
    run("rollback", "puzzles", "--to", 2)
    run("rollback", "puzzles", "--to", 3)
    assert "puzzles@2" in run("rollback", "puzzles").stdout
    assert_refused(run("rollback", "puzzles", "--to", 7), "no version 7")
    assert_refused(run("rollback", "puzles"), "Did you mean 'puzzles'")


def test_rolling_back_does_not_guess_after_a_change_in_mlflow(tmp_path):
    folder, client = swept(tmp_path / "sweep", usual_points()[:1]), connect()
    for _ in range(3):
        maskfront.publish(folder)
    for moved_to in ("1", "2"):
        client.set_registered_model_alias("puzzles", "recommended", moved_to)
        assert_refused(run("rollback", "puzzles"), f"moved to puzzles@{moved_to} in MLflow", "--to")
    client.delete_registered_model_tag("puzzles", "maskfront.promoted")  # As release 0.1.0 left it.
    assert_refused(run("rollback", "puzzles"), "moved to puzzles@2 in MLflow", "--to")
    assert maskfront.publish(folder) == "puzzles@4"
    assert "puzzles@2" in run("rollback", "puzzles").stdout
    assert_refused(run("rollback", "puzzles"), "served before puzzles@2", "--to")  # Not 1, by its old tag.
    run("rollback", "puzzles", "--to", 3)
    client.delete_model_version("puzzles", "2")
    assert_refused(run("rollback", "puzzles"), "puzzles@2, which came before puzzles@3, is gone", "--to")


def test_a_server_warns_once_of_a_deleted_version_and_goes_on(tmp_path):
    folder = swept(tmp_path / "sweep", usual_points()[:1])
    for _ in range(2):
        maskfront.publish(folder)
    by_alias, by_number, messages = Catalog(Options(name="puzzles")), Catalog(Options(name="puzzles@1")), []

    def refreshed(catalog):
        messages.clear()
        for _ in range(2):
            asyncio.run(catalog.refresh(messages.append))
        return catalog.problem

    assert asyncio.run(by_alias.find("puzzles@1"))[0].version.number == 1
    connect().delete_model_version("puzzles", "1")
    assert "puzzles@1 has been deleted" in refreshed(by_number)
    assert refreshed(by_alias) is None
    with pytest.raises(UserError, match="has no version 1"):
        asyncio.run(by_alias.find("puzzles@1"))
    connect().delete_model_version("puzzles", "2")
    assert "puzzles@2 is still served" in refreshed(by_alias)
    assert messages == [f"warning: {by_alias.problem}"]
    assert [asyncio.run(one.find("puzzles"))[0].version.number for one in (by_number, by_alias)] == [1, 2]
    maskfront.publish(folder)
    assert refreshed(by_alias) is None


def test_publish_says_who_applies_the_prompt(tmp_path):
    (data := tmp_path / "items.csv").write_text("grid,answer\n1200000000000021,1\n")
    task = ExactMatch(data=str(data), template="sudoku {grid}", stop="\n")
    folder = swept(tmp_path / "own", usual_points()[:1], task=task)
    assert "Clients must apply the scored template, stop strings." in run("publish", folder).stdout
    assert_refused(run("serve", "puzzles", "--apply-prompt", "--port", 0), "published without --apply-prompt")
    result = run("publish", folder, "--apply-prompt")
    assert "The server applies the scored template, stop strings. Send just the question." in result.stdout
    assert "puzzles@2 takes the question alone, unlike puzzles@1" in result.stderr
    with pytest.warns(UserWarning, match="Here, give whole prompts"):
        maskfront.load("puzzles")
    assert Catalog(Options(name=str(folder), apply_prompt=True)).first.release.apply_prompt
    folder = swept(tmp_path / "puzzles", usual_points()[:1])
    assert "Prompts are passed on as they come." in run("publish", folder).stdout
    assert_refused(run("publish", folder, "--apply-prompt"), "'puzzles' has no prompt template")


def test_a_published_name_brings_its_model_recipe_dtype_and_prompt_format(tmp_path):
    maskfront.publish(folder := swept(tmp_path / "first", usual_points()[:4], dtype="bfloat16", chat=False))
    maskfront.publish(swept(tmp_path / "second", usual_points()[:4]))
    shutil.rmtree(folder)
    tiny, first, best = (
        maskfront.load("tiny"),
        maskfront.load("puzzles@1"),
        usual_points()[fronts.BEST].recipe,
    )
    assert first.request(SUDOKU) == tiny.request(
        SUDOKU, usual_points()[fronts.RECOMMENDED].recipe, chat=False
    )
    assert str(first.engine.backbone.dtype) == "torch.bfloat16"
    assert tiny.request(SUDOKU, "puzzles@1:best").part.digest == tiny.request(SUDOKU, best).part.digest
    expected = tiny.generate(SUDOKU, best)
    for naming in (
        ["--model", "puzzles@best"],
        ["--recipe", "puzzles@best"],
        ["--model", "tiny", "--recipe", "puzzles@2:2"],
    ):
        row = json.loads(run("generate", *naming, SUDOKU, "--json").stdout)
        assert (row["text"], row["steps"]) == (expected.text, expected.steps)
    assert_refused(run("generate", "--recipe", "puzzles@bets", SUDOKU), "It has: best, fastest")
    assert_refused(run("generate", "--recipe", "eb", SUDOKU), "give --model")
    with pytest.raises(UserError, match="were measured on sha256"):
        maskfront.load(str(Path(__file__).parents[1] / "golden" / "llada")).request([5], "puzzles@best")


@pytest.mark.cluster
def test_another_machine_needs_only_the_tracking_uri(tmp_path, home, free_port, monkeypatch):
    """The model is a folder, and the part is named by its path. One version is older than the server."""
    model, part = shutil.copytree(TINY, tmp_path / "model"), tmp_path / "mine.safetensors"
    shutil.move(model / "parts" / "tracelock.safetensors", part)
    recipe = {"rule": {"name": "tracelock", "part": str(part)}}
    folder = swept(tmp_path / "sweep", [point(0, recipe)], model=model)
    expected = maskfront.load(str(model)).generate(SUDOKU, recipe).ids
    weights = published(folder)["backbone"]["weights"]
    assert published(folder)["backbone"]["weights"] == weights
    with tracking_server(free_port) as (url, _):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        published(folder)
        published(folder, "--no-weights")
        for path in (model, folder):
            shutil.rmtree(path)
        part.unlink()
        # The server's disk is this one, so reading it directly would work too. It must not be tried.
        monkeypatch.setattr(
            "mlflow.store.artifact.local_artifact_repo.LocalArtifactRepository.__init__", None
        )
        monkeypatch.setenv("MASKFRONT_HOME", str(tmp_path / "elsewhere"))
        for version in (1, 3):
            assert maskfront.load(f"puzzles@{version}").generate(SUDOKU).ids == expected
        assert_refused(run("serve", "puzzles@4", "--port", 0), "not on this machine", "--model")


def test_what_has_changed_since_the_sweep_is_refused(tmp_path, monkeypatch):
    model = shutil.copytree(TINY, tmp_path / "model")
    folder = swept(tmp_path / "sweep", [point(0, {})], model=model)
    (model / "config.json").write_text(
        json.dumps(json.loads((TINY / "config.json").read_text()) | {"rope_theta": 9})
    )
    assert_refused(run("publish", folder), "were measured on sha256")
    assert published(folder, "--model", "tiny")["backbone"]["source"] == "tiny"

    part = shutil.copy(TINY / "parts" / "learn2pd.safetensors", tmp_path)
    folder = swept(tmp_path / "fitted", [point(0, {"rule": {"name": "learn2pd", "part": part}})])
    Path(part).write_bytes(Path(part).read_bytes()[:-1] + b"\x01")
    assert_refused(run("publish", folder), "learn2pd.safetensors has changed")

    code = Path(shutil.copy(Path(__file__).parents[1] / "serving" / "rules.py", tmp_path / "edited_later.py"))
    monkeypatch.syspath_prepend(tmp_path)
    folder = swept(tmp_path / "own", [point(0, {"rule": "edited_later:Gated"})], name="own")
    assert "install edited_later:Gated wherever" in run("publish", folder).stderr
    code.write_text(code.read_text().replace("[:1]", "[:2]"))
    for command in (["publish", folder], ["serve", "own", "--port", 0]):
        assert_refused(run(*command), "code of 'edited_later:Gated' has changed")


def test_a_chat_template_that_was_edited_later_is_not_used(tmp_path):
    model = shutil.copytree(TINY, tmp_path / "model")
    folder, settings = swept(tmp_path / "sweep", [point(0, {})], model=model), model / "tokenizer_config.json"
    maskfront.publish(folder)
    catalog, asked = Catalog(Options(name="puzzles")), maskfront.load("puzzles").request(SUDOKU)
    settings.write_text(settings.read_text().replace("{{ bos_token }}", ""))
    assert maskfront.load("puzzles").request(SUDOKU) == asked
    with pytest.raises(UserError, match="chat template"):
        maskfront.load(str(model)).request(SUDOKU, "puzzles@1")
    maskfront.publish(folder)
    asyncio.run(catalog.refresh(print))
    assert catalog.aliases["recommended"].version.number == 1
    assert "puzzles@2 is not served: it was measured with another tokenizer" in catalog.problem


def test_exploratory_verdicts_are_marked(tmp_path):
    front = swept(tmp_path / "sweep", usual_points()[:1]) / "front.json"
    front.write_text(front.read_text().replace('"exploratory": false', '"exploratory": true'))
    result = run("publish", front.parent)
    assert "verdicts are exploratory" in result.stderr
    assert " points, exploratory" in result.stdout


def test_bad_input_is_refused_before_anything_starts(tmp_path, closed_port, monkeypatch):
    monkeypatch.delenv("MASKFRONT_API_KEY", raising=False)
    folder = swept(tmp_path / "sweep", usual_points()[:1], name="my sweep 1.5+é")
    assert maskfront.publish(folder) == "my sweep 1.5+é@1"
    connect().create_registered_model("classifier")
    for arguments, phrase in [
        (["publish", tmp_path], "not a sweep folder"),
        *(
            (["publish", folder, "--name", name], "cannot be the name")
            for name in ("a/b", "a:b", "a@b", "..", "")
        ),
        (["publish", folder, "--name", "classifier"], "another kind of model"),
        (["serve", "classifier", "--port", 0], "nothing is published as 'classifier'"),
        (["serve", folder, "--host", "0.0.0.0"], "needs an API key"),
        (["serve", folder, "--port", closed_port], "is in use"),
        (["serve", folder, "--workers", 0], "workers"),
    ]:
        assert_refused(run(*arguments), phrase)
    assert [version.number for version in Registry().versions("my sweep 1.5+é")] == [1]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{closed_port}")
    assert_refused(result := run("publish", folder), "Check MLFLOW_TRACKING_URI")
    assert "hunter2" not in result.stderr


def test_a_release_of_format_1_still_opens():
    release = read_release(STORED / "release.json", "it")
    edition = LoadedRelease(release, None, describe("tiny"), STORED.joinpath)
    best = edition.find(Reference("puzzles", "best"))
    assert (best.recipe.rule.name, best.part.kind, best.point.quality) == ("learn2pd", "learn2pd", 0.93)
    assert (release.dtype, release.chat, release.seed, release.holdout.items) == ("float32", True, 5, 100)


@pytest.mark.parametrize(
    ("old", "new", "phrase"),
    [('"format": 1', '"format": 3', "later maskfront"), ("parts/", "../", "damaged"), ("{", "", "damaged")],
)
def test_a_later_or_damaged_release_is_refused(tmp_path, old, new, phrase):
    (path := tmp_path / "release.json").write_text((STORED / path.name).read_text().replace(old, new))
    with pytest.raises(UserError, match=phrase):
        read_release(path, "it")

"""What earlier releases stored opens and decodes as it did. `tests/sweeps/test_resuming.py` resumes it."""

import json
import shutil

import pyarrow.parquet as pq
import pytest

import maskfront
from maskfront.records.front import Front, Replay
from tests.commands import run
from tests.released.stored import RELEASED, outputs, within

DECODES = [json.loads(line) for line in (RELEASED / "decodes.jsonl").read_text().splitlines()]


def assert_decodes_alike(row):
    model = maskfront.load(row["model"], device="cpu", dtype="float32")
    for prompt, expected in row["outputs"].items():
        decoded = model.generate(prompt, row["recipe"])
        assert list(decoded.ids) == expected["ids"], row
        # The end tokens are all but tied, so their order among themselves depends on the processor.
        answer = sum(token != 0 for token in decoded.ids)
        ours, theirs = list(decoded.commit_steps), expected["commit_steps"]
        assert (ours[:answer], sorted(ours)) == (theirs[:answer], sorted(theirs)), row


def register(home, release):
    """Put a release's files into MLflow, under the tags and aliases that the released `publish` wrote."""
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{home}/mlflow.db")
    stored = json.loads((release / "release.json").read_text())
    made = client.create_run(client.create_experiment("stored", (home / "artifacts").as_uri())).info
    client.log_artifacts(made.run_id, release, "release")
    client.create_registered_model(stored["name"], {"maskfront.release": "true"})
    tags = {"maskfront.release": "1", "maskfront.backbone": stored["backbone"]["identity"]}
    client.create_model_version(stored["name"], f"{made.artifact_uri}/release", made.run_id, tags)
    for role in stored["roles"]:
        client.set_registered_model_alias(stored["name"], role, "1")


@pytest.mark.parametrize("name", ["sweep", "raced"])
def test_a_sweep_opens_whole_and_is_reported(name, tmp_path):
    folder = shutil.copytree(RELEASED / name, tmp_path / name)
    for file, model in {"front.json": Front, "replay.json": Replay}.items():
        text = (folder / file).read_text()
        assert within(json.loads(text), model.model_validate_json(text).model_dump(mode="json")), file
    result = run("report", folder)
    assert result.returncode == 0, result.stderr
    assert (folder / "report.html").is_file()


@pytest.mark.filterwarnings("ignore:.*is not confirmed")
def test_a_sweep_is_published_and_decodes_its_held_out_outputs_again(home, tmp_path):
    folder = shutil.copytree(RELEASED / "raced", tmp_path / "raced")
    version = maskfront.publish(folder, allow_unconfirmed=True)
    prompts = {row["item"]: row["prompt"] for row in pq.read_table(folder / "items.parquet").to_pylist()}
    for trial in (0, 1, 5):
        model, stored = maskfront.load(f"{version}:{trial}", device="cpu"), outputs(folder, trial, "holdout")
        decodes = model.generate_many([model.request(prompts[item]) for item in stored])
        assert [list(one.ids) for one in decodes] == list(stored.values())


@pytest.mark.parametrize(
    "row",
    [row for row in DECODES if row["recipe"]],
    ids=lambda row: (row["recipe"].get("rule") or row["recipe"]["steering"])["name"],
)
def test_a_fitted_part_decodes_alike(row, monkeypatch):
    monkeypatch.chdir(RELEASED)
    assert_decodes_alike(row)


@pytest.mark.filterwarnings("ignore:.*is not confirmed")
def test_every_point_of_a_release_decodes_alike(home, recwarn):
    register(home, RELEASED / "fitted_release")
    for row in DECODES:
        if not row["recipe"]:
            assert_decodes_alike(row)
    assert any("`maskfront fit steering` again" in str(warning.message) for warning in recwarn)

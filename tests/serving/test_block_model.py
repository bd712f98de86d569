"""The whole path on `tiny-block`: a sweep confirms a recipe, which is published and served."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import maskfront
from maskfront.fingerprints import item_id
from maskfront.records.folder import finished_sweep
from maskfront.registry.loaded_release import LoadedRelease
from maskfront.registry.packaging import pack
from maskfront.serving.api.requests import prepare_request
from maskfront.serving.options import Options
from maskfront_workloads.tasks.chains import Chains
from tests.commands import run, sets
from tests.serving.fronts import point, swept
from tests.serving.servers import serving
from tests.serving.test_requests import read


@pytest.mark.cluster
def test_a_confirmed_recipe_is_served_as_it_was_scored(empty_store, tmp_path, monkeypatch):
    monkeypatch.setenv("MASKFRONT_HOME", str(shutil.copytree(empty_store, tmp_path / "home")))
    smaller = sets(
        dtype="float32",
        items="{search: 8, holdout: 60, timing: 4}",
        margin=0.15,
        space="{block: 16, rule: {threshold: {tau: 0.85}}}",
        budget__trials=2,
        workers__max=1,
    )
    result = run("sweep", "demo-block", "--out", tmp_path / "out", *smaller)
    assert result.returncode == 0, result.stderr
    folder = finished_sweep(tmp_path / "out")
    front = folder.front()
    (wide,) = [one for one in (front.recommended, *front.front) if one.recipe["block"] == 16][:1]
    assert (wide.verdict, front.baseline.recipe["block"]) == ("confirmed", 4)
    assert wide.quality > 0.9
    assert wide.metrics["passes"] < 0.7 * front.baseline.metrics["passes"]

    maskfront.publish(tmp_path / "out", "chains")
    outputs = folder.outputs(wide.trial, "holdout")[:8]
    prompts = {item_id(item.prompt, ""): item.prompt for item in Chains(shots=1).load(chat=True, seed=0).test}
    with serving("chains") as server, ThreadPoolExecutor(8) as clients:

        def ask(output, stream=False):
            body = {"model": f"chains@1:{wide.trial}", "messages": prompts[output.item], "stream": stream}
            return server.http.post("/v1/chat/completions", json=body).raise_for_status()

        replies = [reply.json()["choices"][0]["message"]["content"] for reply in clients.map(ask, outputs)]
        events = [json.loads(line[6:]) for line in ask(outputs[0], True).text.splitlines() if "{" in line]
    assert replies == [output.text for output in outputs]
    pieces = [event["choices"][0]["delta"].get("content") or "" for event in events]
    assert "".join(pieces) == replies[0]
    assert sum(map(bool, pieces)) > 1


def test_served_requests_share_their_prefix(tmp_path):
    edition = LoadedRelease.of_package(
        pack(swept(tmp_path / "sweep", [point(0, {"block": 4})], model="tiny-block"))
    )
    (choice,) = prepare_request(
        read(prompt=[5] * 40), edition, edition.offers[0], Options(name="puzzles"), "float32"
    ).choices
    engine = maskfront.load("tiny-block").engine
    first, second = (next(engine.decode([choice.request])) for _ in range(2))
    assert engine.rows_run == first.work.rows + second.work.rows - 32

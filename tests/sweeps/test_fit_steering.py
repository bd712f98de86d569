"""`maskfront fit steering` on the real actors, and its part in `generate`."""

import json

import pytest

from maskfront.storage.home import home
from maskfront.tracking.client import connect
from tests.commands import assert_refused, run, sets
from tests.steering.parts import labelled, planted

SMALL = sets(dict_size=64, k=8, steps=60, batch_size=128, lr=0.003, samples=4, tokens=1, layer=3)


@pytest.fixture
def fit(tmp_path):
    (prompts := tmp_path / "prompts.txt").write_text("\n".join(planted("ABCDEFGHIJKLMNOP", 12, 1)))
    return lambda *more: run("fit", "steering", "--model", "tiny", *sets(task__data=prompts), *SMALL, *more)


@pytest.mark.usefixtures("ray_cluster")
def test_two_labelled_files_give_one_part_that_steers(fit, tmp_path):
    half = labelled(tmp_path / "half.csv", early="ABCDEFGH", late="IJKLMNOP")
    parity = labelled(tmp_path / "parity.csv", odd="ACEGIKMO", even="BDFHJLNP")
    out = tmp_path / "part.safetensors"
    fitted = fit("--attribute", f"half={half}", "--attribute", f"parity={parity}", "--out", out)
    assert (fitted.returncode, fitted.stdout) == (0, f"{out}\n"), fitted.stderr
    for phrase in ("held-out variance", "never fire", "half=late: mean |d|", "parity interferes with half"):
        assert phrase in fitted.stderr
    assert not list((home() / "fits").iterdir())

    client = connect()
    (logged,) = client.search_runs(
        [found.experiment_id for found in client.search_experiments()], "params.dict_size = '64'"
    )
    assert {"explained_variance", "predicted_gain.half.late"} <= logged.data.metrics.keys()

    def generated(label):
        steering = {"attributes": {"half": label}, "strength": 12, "schedule": "uniform", "part": str(out)}
        recipe = json.dumps({"steering": steering, "length": 8, "forbid_eos": True})
        return run("generate", "--model", "tiny", "--recipe", recipe, "shuffle AIBJCKDL").stdout.strip()

    early, late = (sum(letter in "ABCDEFGH" for letter in generated(label)) for label in ("early", "late"))
    assert early > 4 > late


def test_texts_that_cannot_teach_are_refused_before_ray_starts(fit, tmp_path):
    one_class = labelled(tmp_path / "one.csv", early="ABCDEFGH")
    assert_refused(fit("--attribute", f"half={one_class}"), "one.csv", "class")
    assert_refused(fit(), "--attribute NAME=FILE")
    assert_refused(fit("--attribute", "half=a.csv", "--attribute", "half=b.csv"), "twice")
    assert_refused(run("fit", "steering", "--model", "tiny", "--task", "puzzles"), "labelled texts")

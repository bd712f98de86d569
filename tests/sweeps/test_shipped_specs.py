"""Every shipped spec runs, scaled down, on a small random model and a few items of our own."""

import json

import pytest
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from maskfront.backbones.description import describe
from maskfront.backbones.families import FAMILIES
from maskfront.backbones.transformer import Transformer
from maskfront.backbones.weights import save_transformer
from maskfront.methods import Part
from maskfront.records.folder import SweepFolder
from maskfront.search.spec import read_spec, shipped_specs
from tests.commands import run, sets
from tests.models import GOLDEN

pytestmark = pytest.mark.usefixtures("ray_cluster")

ROWS = {
    "gsm8k": lambda n: {"question": f"{n} plus 1?", "answer": f"Add.\n#### {n + 1}"},
    "math500": lambda n: {"problem": f"{n}+1?", "solution": f"$\\boxed{{{n + 1}}}$"},
    "humaneval": lambda n: {
        "prompt": f"def f{n}():\n",
        "entry_point": f"f{n}",
        "canonical_solution": f"    return {n}\n",
        "test": f"def check(f):\n    assert f() == {n}\n",
    },
    "mbpp": lambda n: {
        "task_id": n + 2,
        "text": f"Give {n}.",
        "code": f"def f(): return {n}",
        "test_list": [f"assert f() == {n}"],
    },
    "continuation": lambda n: {"prompt": f"Day {n} began with"},
}


@pytest.fixture(scope="module")
def small_models(tmp_path_factory):
    """Each family's architecture with random weights, and a tokenizer of single bytes."""
    folders = {}
    for name, family in FAMILIES.items():
        folder = folders[name] = tmp_path_factory.mktemp(name)
        tokenizer = Tokenizer(
            models.BPE({c: i for i, c in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}, [])
        )
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
        tokenizer.add_special_tokens(["<eos>", "<mask>", family.end_of_turn])
        tokenizer.save(str(folder / "tokenizer.json"))
        template = "{% for m in messages %}{{ m.content }}" + family.end_of_turn + "{% endfor %}"
        (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": template}))
        config = json.loads((GOLDEN / name / "config.json").read_text())
        config |= {"vocab_size": 259, "embedding_size": 259, "eos_token_id": 256, "mask_token_id": 257}
        (folder / "config.json").write_text(json.dumps(config))
        torch.manual_seed(0)
        save_transformer(Transformer(family.shape(config, name)), family, folder)
    return folders


def data_for(task, folder):
    (path := folder / "data.jsonl").write_text("".join(json.dumps(ROWS[task](n)) + "\n" for n in range(24)))
    return path


@pytest.mark.parametrize("name", sorted(set(shipped_specs()) - {"demo"}))
def test_a_shipped_spec(name, small_models, tmp_path):
    spec = read_spec(name)
    task, model = spec.task.name, small_models["dream" if "Dream" in spec.model else "llada"]
    rules = set(spec.search_space().rules.by_name)
    smaller = {
        "model": model,
        "dtype": "float32",
        "task__data": data_for(task, tmp_path),
        "items": "{search: 2, holdout: 2, timing: 1}",
        "baseline__length": 8,
        "space__block": [4, 8],
        "budget__trials": len(rules) + 2,
        "finalists": 2,
        "workers__gpus": 0,
    }
    smaller |= {"task__allow_code_execution": "true"} if task in ("humaneval", "mbpp") else {}
    smaller |= {"task__shots": 1} if getattr(spec.task, "shots", None) else {}
    smaller |= {"fit": "{tracelock: {updates: 4}, learn2pd: {epochs: 4}}"} if "tracelock" in rules else {}
    result = run("sweep", name, "--out", tmp_path / "out", *sets(**smaller))
    assert result.returncode == 0, result.stderr

    folder = SweepFolder(tmp_path / "out")
    assert {trial.status for trial in folder.trials()} == {"complete"}
    assert {json.loads(trial.recipe)["rule"]["name"] for trial in folder.trials()} >= rules
    held_out = {item for item, row in folder.items().items() if row["split"] == "holdout"}
    for kind in rules & {"tracelock", "learn2pd"}:
        fitted_on = Part.load(folder.part_path(kind), kind, describe(str(model)).info).items
        assert len(fitted_on) > 8
        assert held_out.isdisjoint(fitted_on)


def test_check_says_that_random_weights_miss_the_published_score(small_models, tmp_path):
    settings = sets(task__data=data_for("gsm8k", tmp_path), task__shots=0, workers__gpus=0)
    result = run(
        "check",
        small_models["llada"],
        "--as",
        "GSAI-ML/LLaDA-8B-Instruct",
        "--task",
        "gsm8k",
        "--items",
        6,
        "--json",
        *settings,
    )
    verdict = json.loads(result.stdout)
    assert (result.returncode, verdict["agrees"], verdict["quality"]) == (1, False, 0)
    assert verdict["interval"][1] < verdict["published"]

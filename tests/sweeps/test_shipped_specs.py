"""Every shipped spec runs, scaled down, on a small random model and a few items of our own.

Starting a sweep's actors takes far longer than its work, so most specs are planned, fitted, decoded and
scored in this process.
"""

import asyncio
import json
import random
import shutil
from contextlib import suppress
from itertools import cycle, islice

import pytest
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from maskfront.backbones.architectures.table import DREAM, LLADA
from maskfront.backbones.backbone import load_backbone
from maskfront.backbones.description import describe
from maskfront.backbones.loading.weights import save_transformer
from maskfront.backbones.models.transformer import Transformer
from maskfront.backbones.residuals import residuals
from maskfront.config.spec import read_spec, shipped_specs
from maskfront.engine.engine import Engine
from maskfront.engine.request import Request
from maskfront.evaluation.metrics import COSTS
from maskfront.fitting import Workbench
from maskfront.methods import Part
from maskfront.records.folder import SweepFolder
from maskfront.search.space import InvalidRecipe
from maskfront.sweeps.planning.planner import make_plan
from maskfront.tasks import Scored
from maskfront.tasks.checks import check_scorer, checked_scores
from tests.backbones.folders import copied
from tests.commands import run, sets
from tests.models import GOLDEN
from tests.tasks import tiny_judges

SWEPT = ("llada-humaneval", "modernbert-steering", "tracelock")
"""Between them they use every kind of scorer and every fitter."""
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
    "attributes": lambda n: {"prompt": f"Day {n} was"},
}


@pytest.fixture(scope="module")
def small_models(tmp_path_factory):
    """Each family's architecture with random weights, and a tokenizer of single bytes."""
    folders = {}
    for name, family in {"llada": LLADA, "dream": DREAM}.items():
        folder = folders[name] = tmp_path_factory.mktemp(name)
        tokenizer = Tokenizer(
            models.BPE({c: i for i, c in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}, [])
        )
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
        tokenizer.add_special_tokens(["<eos>", "<mask>", family.end_tokens[0]])
        tokenizer.save(str(folder / "tokenizer.json"))
        template = "{% for m in messages %}{{ m.content }}" + family.end_tokens[0] + "{% endfor %}"
        (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": template}))
        config = json.loads((GOLDEN / name / "config.json").read_text())
        config |= {"vocab_size": 259, "embedding_size": 259, "eos_token_id": 256, "mask_token_id": 257}
        (folder / "config.json").write_text(json.dumps(config))
        torch.manual_seed(0)
        save_transformer(Transformer(family.shape(config, name)), family, folder)
    for name in ("mdlm", "sedd"):
        folders[name] = shutil.copytree(GOLDEN / name, tmp_path_factory.mktemp(name) / name)
        tokenizer = Tokenizer(models.BPE({chr(code): code for code in range(129)}, []))
        tokenizer.decoder = decoders.Fuse()
        tokenizer.add_special_tokens(["<eos>"])
        tokenizer.save(str(folders[name] / "tokenizer.json"))
    for name in ("sdar", "llada2", "nemotron", "diffusion_gemma"):
        folder = tmp_path_factory.mktemp(name) / name
        folders[name] = copied(GOLDEN / name, folder, max_position_embeddings=4096)
    folders["causal_lm"] = copied(
        GOLDEN / "sdar", tmp_path_factory.mktemp("qwen") / "qwen", ["auto_map"], model_type="qwen3"
    )
    return folders


@pytest.fixture(scope="module")
def judges(tmp_path_factory):
    return tiny_judges.make(tmp_path_factory.mktemp("judges"))


def data_for(task, folder):
    (path := folder / "data.jsonl").write_text("".join(json.dumps(ROWS[task](n)) + "\n" for n in range(24)))
    return path


@pytest.fixture
def smaller(name, small_models, judges, tmp_path):
    """The `--set` options that scale the spec down."""
    spec = read_spec(name)
    task, space = spec.task.name, spec.search_space()
    named = [family for family in small_models if name.startswith(family.replace("_", "-") + "-")]
    family = next(iter(named), "llada")
    methods = len(space.rules.by_name) + len(space.entries["steering"].by_name)
    settings = {
        "model": small_models[family],
        "dtype": "float32",
        "task__data": data_for(task, tmp_path),
        "items": "{search: 2, holdout: 2, timing: 1}",
        "baseline__length": 8,
        "space__block": [4, 8],
        "budget__trials": methods + 1,
        "finalists": 2,
        "max_concurrent_trials": 2,
        "workers__gpus": 0,
    }
    settings |= {"baseline__block": 8} if family == "diffusion_gemma" else {}
    settings |= {"space__block": [1]} if family == "causal_lm" else {}
    settings |= {"task__allow_code_execution": "true"} if task in ("humaneval", "mbpp") else {}
    settings |= {"task__shots": 1} if getattr(spec.task, "shots", None) else {}
    settings |= {"task__judge": judges.language} if task in ("continuation", "attributes") else {}
    if "tracelock" in space.rules.by_name:
        settings["fit"] = "{tracelock: {updates: 4}, learn2pd: {epochs: 4}}"
    if task == "attributes":
        settings["fit__steering"] = (
            "{layer: 1, tokens: 1, dict_size: 96, steps: 4, batch_size: 64, samples: 2}"
        )
        settings["task__fitted_judge__encoder"] = judges.encoder
        for attribute in spec.task.attributes:
            texts = tiny_judges.table(tmp_path / f"{attribute}.csv", tiny_judges.rows(attribute))
            settings[f"task__attributes__{attribute}__data"] = texts
    return sets(**settings)


def fit(plan, kind, backbone, scratch):
    fitter = plan.spec.fitter(kind)
    bench = Workbench(
        backbone=backbone.info,
        device="cpu",
        prompts=[case.prompt_ids for case in plan.items.for_fitting(fitter.prompts, plan.longest)],
        length=plan.longest,
        block=plan.widest(kind),
        seed=0,
        decode=Engine(backbone).decode,
        scratch=scratch,
        texts=plan.texts[kind],
        residuals=lambda sequences, layer: iter(residuals(backbone, list(sequences), layer)),
    )
    return fitter.fit(bench)


def names_in(recipes, key):
    return {recipe[key]["name"] for recipe in recipes if key in recipe}


def assert_covers(space, recipes):
    assert names_in(recipes, "rule") >= set(space.rules.by_name)
    for key in ("guidance", "steering"):
        assert names_in(recipes, key) == set(space.entries[key].by_name) - {"none"}


@pytest.mark.parametrize("name", sorted(set(shipped_specs()) - {"demo", "demo-block", *SWEPT}))
@pytest.mark.slow
def test_every_method_of_a_shipped_spec_decodes_and_is_scored(name, smaller, tmp_path):
    assert_decodes_and_is_scored(read_spec(name, smaller[1::2]), tmp_path)


def test_every_method_of_the_block_demo_decodes_and_is_scored(tmp_path):
    assert_decodes_and_is_scored(read_spec("demo-block"), tmp_path)


def assert_decodes_and_is_scored(spec, tmp_path):
    plan = make_plan(spec, tmp_path / "out")
    spec, cases = plan.spec, plan.items.search
    backbone = load_backbone(spec.model, device="cpu", dtype="float32")
    for kind in plan.parts_to_fit:
        plan.parts[kind] = fit(plan, kind, backbone, tmp_path)
    draw, recipes = random.Random(0), [plan.baseline, *plan.first]
    for _ in range(4):
        with suppress(InvalidRecipe):
            recipes.append(plan.space.draw(lambda question: question.at(draw.random()), backbone.info))
    assert_covers(plan.space, [recipe.as_dict() for recipe in recipes])

    requests = [
        Request(
            case.prompt_ids, recipe, (0,), plan.part(recipe.rule), steering_part=plan.part(recipe.steering)
        )
        for recipe, case in zip(recipes, cycle(cases))
    ]
    texts = [decoded.text for decoded in Engine(backbone).decode(requests)]
    scorer, items = spec.task.scorer(), [case.item for case in islice(cycle(cases), len(texts))]

    async def score(items, outputs):
        return checked_scores(spec.task, scorer, items, outputs)

    assert asyncio.run(check_scorer(spec.task, [case.item for case in cases], score)) == []
    scored = list(map(Scored, texts, checked_scores(spec.task, scorer, items, texts)))
    figures = {*scored[0].scores, *spec.task.summarise(scored, scored), *COSTS}
    assert figures >= {*spec.objectives, *spec.constraints}


@pytest.mark.usefixtures("ray_cluster")
@pytest.mark.parametrize("name", SWEPT)
def test_a_shipped_spec_is_swept_to_its_report(name, smaller, tmp_path):
    result = run("sweep", name, "--out", tmp_path / "out", *smaller)
    assert result.returncode == 0, result.stderr

    spec, folder = read_spec(name, smaller[1::2]), SweepFolder(tmp_path / "out")
    assert {trial.status for trial in folder.trials()} == {"complete"}
    assert_covers(spec.search_space(), [json.loads(trial.recipe) for trial in folder.trials()])
    held_out = {item for item, row in folder.items().items() if row["split"] == "holdout"}
    for kind in spec.fit.keys() - {"steering"}:  # Steering learns from labelled texts, not from items.
        fitted_on = Part.load(folder.part_path(kind), kind, describe(spec.model).info).items
        assert len(fitted_on) > 8
        assert held_out.isdisjoint(fitted_on)
    if "steering" in spec.fit:
        report = folder.report.read_text(encoding="utf-8")
        assert "Dispersion" in report
        assert report.count("accurate by cross-validation") == 3


@pytest.mark.usefixtures("ray_cluster")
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
        4,
        "--json",
        *settings,
    )
    verdict = json.loads(result.stdout)
    assert (result.returncode, verdict["agrees"], verdict["quality"]) == (1, False, 0)
    assert verdict["interval"][1] < verdict["published"]

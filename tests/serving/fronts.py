"""Finished sweeps of `tiny` whose recipes are real and whose figures are made up."""

from unittest.mock import patch

from maskfront import plugins
from maskfront.backbones.description import describe
from maskfront.evaluation.splits import Case
from maskfront.fingerprints import fingerprint, item_id
from maskfront.fitting.store import file_named_by, find_part
from maskfront.methods import Recipe
from maskfront.records.folder import SweepFolder
from maskfront.records.front import Environment, Front, Holdout, Point, Replay
from maskfront.records.manifest import Manifest
from maskfront.tracking.client import tracking_uri
from tests.steering.parts import random_part

SUDOKU = "sudoku 1200000000000021"
BASELINE, RECOMMENDED, BEST, FASTEST, RISKY, REVOKING, STEERED = range(7)


def point(trial, recipe, quality=0.5, latency_s=9.0, verdict="confirmed", **more):
    built = Recipe.model_validate({"length": 16, **recipe})
    return Point(
        trial=trial,
        recipe=built.as_dict(),
        label=built.label,
        quality=quality,
        quality_interval=(0, 1),
        search_quality=quality,
        latency_s=latency_s,
        latency_interval=(0, 9),
        latency_p95_s=latency_s,
        speedup=1,
        tokens_per_s=1,
        metrics={"quality": quality, "passes": 8},
        verdict=verdict,
        **more,
    )


def usual_points():
    steering = {"name": "contrastive", "attributes": {"tone": "warm"}, "strength": 4}
    return [
        point(BASELINE, {"rule": "quota"}, 0.90, 0.040),
        point(RECOMMENDED, {"rule": {"name": "threshold", "tau": 0.95}}, 0.89, 0.016),
        point(BEST, {"rule": "learn2pd"}, 0.93, 0.030, part="parts/learn2pd.safetensors"),
        point(FASTEST, {"rule": {"name": "quota", "per_step": 4}}, 0.87, 0.010),
        point(RISKY, {"rule": {"name": "quota", "per_step": 16}}, 0.40, 0.003, "worse"),
        point(REVOKING, {"rule": "saber"}),
        point(STEERED, {"steering": steering}, steering_part="parts/steering.safetensors"),
    ]


def swept(
    path, points=None, *, model="tiny", name="puzzles", dtype="float32", chat=None, held_out=True, task=None
):
    """The first point is the baseline, and the second is recommended if it is confirmed."""
    points, description, folder = points or usual_points(), describe(str(model)), SweepFolder(path)
    identity, sources = description.info.identity, {}
    with folder.locked():
        manifest = Manifest(
            concluded="made up",
            name=name,
            spec={"model": str(model), "seed": 5},
            model=str(model),
            model_identity=identity,
            task="puzzles",
            search_fingerprint="",
        )
        for one in points:
            recipe = Recipe.model_validate(one.recipe)
            if one.part:
                folder.write_part(find_part(recipe.rule, description))
            if one.steering_part:
                folder.write_part(random_part(description.info))
            if file := file_named_by(recipe.rule):
                sources[str(file)] = find_part(recipe.rule, description).digest
            if code := plugins.own_source("rules", type(recipe.rule)):
                sources[recipe.rule.name] = fingerprint(code.hex())
        folder.write_manifest(manifest.model_copy(update={"sources": sources}))
        prompts = _write_items(folder, task, description) if task else [SUDOKU]
        folder.write_replay(Replay(trial=0, prompt=prompts[0], frames=[]))
        environment = Environment(
            model=str(model),
            model_identity=identity,
            task=(task.as_dict() if task else {"name": "puzzles"}) | ({} if chat is None else {"chat": chat}),
            data_fingerprint="",
            scorer_fingerprint="",
            hardware="Abacus 9000",
            device="cpu",
            dtype=dtype,
            workers=1,
            versions={},
        )
        front = Front(
            name=name,
            folder=str(path),
            environment=environment,
            objectives=["quality", "latency"],
            concurrency=16,
            trials=len(points),
            search_items=10,
            timed_items=1,
            holdout=Holdout(items=100, margin=0.04, looks=1, exploratory=False) if held_out else None,
            noise_floor=None,
            baseline=points[0],
            recommended=next((one for one in points[1:2] if one.verdict == "confirmed"), points[0]),
            front=sorted(points, key=lambda one: one.latency_s),
            warnings=[],
        )
        folder.write_front(front)
    return path


def _write_items(folder, task, model):
    chat = model.chats if task.chat is None else task.chat
    prompts = {
        item_id(one.prompt): Case("", one, model, chat).prompt_text
        for one in task.load(chat=chat, seed=5).test
    }
    folder.write_items(
        [
            {"item": id_, "split": "holdout", "prompt": text, "reference": "null"}
            for id_, text in prompts.items()
        ]
    )
    return list(prompts.values())


def load_pyfunc(name, **more):
    """As a user of the local store does it."""
    import mlflow.pyfunc

    with patch.dict("os.environ", MLFLOW_TRACKING_URI=tracking_uri()):
        return mlflow.pyfunc.load_model(f"models:/{name}", **more)

"""The stock side, as Ray's docs have it: a function trainable, OptunaSearch, and Tune's usual settings.

Those give each trial a new process and one core, and run as many trials at once as there are cores.
"""

import json
import sys
import time
from pathlib import Path
from unittest.mock import patch


def trainable(config, job):
    began = time.time()
    from ray import tune

    from benchmarks.stock import plain
    from maskfront.tasks.task import Item, task_class

    task = dict(job["spec"]["task"])
    decode, scorer = plain.load(job), task_class(task.pop("name"))(**task).scorer()
    loaded = time.time()
    recipe, cases = json.loads(config["recipe"]), job["cases"]
    texts, passes = zip(*(decode(recipe, case) for case in cases), strict=True)
    decoded = time.time()
    scores = scorer.score([Item(case["prompt"], case["reference"]) for case in cases], texts)
    notes = {"texts": texts, "passes": sum(passes), "moments": [began, loaded, decoded, time.time()]}
    quality = sum(score["quality"] for score in scores) / len(cases)
    tune.report({"quality": quality, "latency": (decoded - loaded) / len(cases), "notes": json.dumps(notes)})


def start_ray():
    """Ray's defaults but for its API server, which would ask three cloud metadata addresses where it runs."""
    from maskfront.offline import stop_telemetry

    stop_telemetry()
    import ray
    import ray._private.node

    with patch.object(ray._private.node.Node, "start_api_server", lambda *args, **kwargs: None):
        ray.init(address="local", include_dashboard=False)
    return int(ray.cluster_resources()["CPU"])


def run(job, scratch):
    cores = start_ray()
    from ray import tune
    from ray.tune.search.optuna import OptunaSearch

    recipes = job["recipes"]
    searcher = OptunaSearch(
        metric=["quality", "latency"],
        mode=["max", "min"],
        points_to_evaluate=[{"recipe": recipe} for recipe in recipes],
    )
    results = tune.Tuner(
        tune.with_parameters(trainable, job=job),
        param_space={"recipe": tune.choice(recipes)},
        tune_config=tune.TuneConfig(search_alg=searcher, num_samples=len(recipes)),
        run_config=tune.RunConfig(storage_path=str(scratch)),
    ).fit()
    ended = time.time()
    if results.errors:
        raise results.errors[0]
    trials = {
        result.config["recipe"]: {"quality": result.metrics["quality"], **json.loads(result.metrics["notes"])}
        for result in results
    }
    return {"ended": ended, "at_once": cores, "trials": [trials[recipe] for recipe in recipes]}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    result = run(json.loads((folder / "job.json").read_text()), folder / "tune")
    (folder / "result.json").write_text(json.dumps(result))

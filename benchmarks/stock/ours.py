"""Our side: a real sweep, with Tune, the folder and MLflow, whose starting points are the given recipes."""

import json
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from maskfront.callbacks import SweepCallback
from maskfront.config.spec import read_spec
from maskfront.methods import Recipe
from maskfront.sweeps.planning.planner import make_plan
from maskfront.sweeps.run import run_sweep


class SearchIsOver(Exception):
    """Tune has returned and MLflow has every trial. The stock side has nothing like the stages to come."""


class Timeline(SweepCallback):
    def __init__(self):
        self.moments = {"Planning": time.time()}

    def on_stage(self, text):
        self.moments[text] = time.time()
        if text.startswith("Timing"):
            raise SearchIsOver

    def on_search_progress(self, progress):
        if progress.done:
            self.moments.setdefault("The first trial is scored", time.time())
        if progress.done == progress.total:
            self.moments.setdefault("The last trial is scored", time.time())


def run(job, out):
    timeline = Timeline()
    baseline, *others = (Recipe.model_validate_json(recipe) for recipe in job["recipes"])
    plan = replace(make_plan(read_spec(job["spec"]), out), baseline=baseline, first=others)
    with suppress(SearchIsOver):
        run_sweep(plan, timeline)
    stored, trials = {trial.recipe: trial for trial in plan.folder.trials()}, []
    for recipe in job["recipes"]:
        trial = stored[recipe]
        assert trial.status == "complete", trial
        outputs = {output.item: output for output in plan.folder.outputs(trial.trial, "search")}
        trials.append(
            {
                "quality": trial.figures["quality"],
                "texts": [outputs[case["id"]].text for case in job["cases"]],
                "passes": sum(output.work.passes for output in outputs.values()),
            }
        )
    return {"ended": max(timeline.moments.values()), "timeline": timeline.moments, "trials": trials}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    result = run(json.loads((folder / "job.json").read_text()), folder / "sweep")
    (folder / "result.json").write_text(json.dumps(result))

"""What both sides are given: a model, items, a scorer, and recipes drawn with seed 0."""

import os
from contextlib import suppress
from random import Random

from maskfront.backbones.loading.checkpoint import locate
from maskfront.config.spec import read_spec
from maskfront.search.space import InvalidRecipe
from maskfront.sweeps.planning.planner import make_plan

MODELS = {
    "modernbert": {
        "model": "answerdotai/ModernBERT-base",
        "task": {"name": "continuation"},
        "items": {"search": 4},
        "baseline": {"length": 24},
    },
    "tiny": {
        "model": "tiny",
        "task": {"name": "puzzles"},
        "items": {"search": 144},
        "baseline": {"length": 16},
    },
}
"""`tiny` has the items of the demo."""
SETS = ("threshold", "all")
RECIPES, SEED = 64, 0


def spec_of(model, recipes, count=RECIPES, items=None, length=None):
    """The blocks, the caches and every range are those of a spec that names none."""
    spec = MODELS[model]
    length = length or spec["baseline"]["length"]
    space = {"block": sorted({min(size, length) for size in (8, 16, 32, 64)})}
    if recipes == "threshold":
        space["rule"] = "threshold"
    else:
        space |= {"cache": ["none", "prefix", "dual"], "guidance": "all"}
        if model == "tiny":  # It ships its fitted parts. ModernBERT gets every rule that needs none.
            space["rule"] = "all"
    return spec | {
        "dtype": "float32",
        "items": {"search": items or spec["items"]["search"], "holdout": 0},
        "baseline": {"length": length},
        "space": space,
        "budget": {"trials": count},
        "workers": {"gpus": 0, "max": os.cpu_count()},  # One for each CPU that Ray counts, like stock trials.
        "racing": False,
        "seed": SEED,
    }


def draw(plan):
    """Distinct recipes, with every choice of the space made uniformly on its own scale."""
    random, drawn = Random(SEED), {}
    while len(drawn) < plan.spec.budget.trials:
        with suppress(InvalidRecipe):
            recipe = plan.space.draw(lambda question: question.at(random.random()), plan.model.info)
            if not plan.conflict(recipe):
                drawn[recipe.key] = recipe
    return list(drawn.values())


def job_of(spec):
    """Plain data, so that neither side's time includes the drawing."""
    plan = make_plan(read_spec(spec), None)
    info = plan.model.info
    plan.model.checkpoint.shards()  # Downloaded now, since both sides run offline.
    if judge := getattr(plan.spec.task, "judge", None):
        locate(judge).shards()
    return {
        "spec": spec,
        "recipes": [recipe.key for recipe in draw(plan)],
        "tokens": {"mask": info.mask_id, "closing": info.closing, "ends": info.end_ids},
        "cases": [
            {
                "id": case.id,
                "prompt": case.item.prompt,
                "reference": case.item.reference,
                "ids": case.prompt_ids,
            }
            for case in plan.items.search
        ],
    }

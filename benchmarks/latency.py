"""The search's estimate of latency against isolated timing, over recipes drawn from every method.

    python benchmarks/latency.py               # on tiny
    python benchmarks/latency.py tiny-block
    python benchmarks/latency.py modernbert

It goes as a sweep does: calibrate, count the work in one shared batch with the memo on, and at the end time
each recipe alone, in turns.
"""

import argparse
import gc
import time
from contextlib import suppress
from random import Random

import numpy as np
import pydantic
import torch
from scipy.stats import spearmanr

from maskfront.backbones.backbone import load_backbone
from maskfront.backbones.device import hardware_name
from maskfront.config.spec import Items
from maskfront.engine.engine import Engine
from maskfront.engine.request import Request
from maskfront.engine.timing import calibrate, time_alone
from maskfront.evaluation.cost_model import CostModel
from maskfront.evaluation.splits import divide
from maskfront.methods import Recipe
from maskfront.search.space import InvalidRecipe, Space
from maskfront.tasks.task import AnyTask

STUDIES = {
    "tiny": ("tiny", "puzzles", 16, 16),
    "tiny-block": ("tiny-block", {"name": "chains", "shots": 2}, 64, 8),
    "modernbert": ("answerdotai/ModernBERT-base", "continuation", 12, 2),
}
"""The model, the task, the length and the number of prompts."""
LEAST_CORRELATION, MOST_ERROR = 0.95, 0.15


def draw_recipes(info, length, count, seed):
    """Distinct recipes. Every other one has a cache, which a uniform draw would rarely allow."""
    rng, recipes = Random(seed), {}
    blocks = [4, 8, 16, 32] if info.has_exact_cache else [length // 4, length // 2, length]
    given = {"block": blocks, "guidance": "all"}
    spaces = [
        Space(given | {"cache": cache}, Recipe(length=length))
        for cache in ("none", "none" if info.has_exact_cache else ["prefix", "dual"])
    ]
    while len(recipes) < count:
        with suppress(InvalidRecipe):
            recipe = spaces[len(recipes) % 2].draw(lambda question: question.at(rng.random()), info)
            recipes[recipe.key] = recipe
    return list(recipes.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=STUDIES, nargs="?", default="tiny")
    parser.add_argument("--recipes", type=int, default=32)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--each", action="store_true", help="also print a line for each recipe")
    parser.add_argument(
        "--cpu-time", action="store_true", help="for one thread on a machine that is not idle"
    )
    options = parser.parse_args()
    if options.cpu_time:
        time.perf_counter = time.thread_time
    torch.set_num_threads(options.threads)
    model, task, length, count = STUDIES[options.study]
    backbone = load_backbone(model, device=options.device)
    task = pydantic.TypeAdapter(AnyTask).validate_python(task)
    cases = divide(task, backbone.description, Items(search=count, holdout=2), options.seed).search
    prompts = [case.prompt_ids for case in cases]
    recipes = draw_recipes(backbone.info, length, options.recipes, options.seed)
    requests = [Request(prompt, recipe, (n,)) for n, prompt in enumerate(prompts) for recipe in recipes]
    engine = Engine(backbone, memo_bytes=1 << 28)
    gc.freeze()

    costs = CostModel.fit(calibrate(engine, prompts, length))
    works = [decoded.work for decoded in engine.decode(requests)]
    estimated = np.array([costs.estimate(works[n :: len(recipes)]).mean() for n in range(len(recipes))])
    timed = np.array([seconds for seconds, _ in time_alone(engine, requests)]).reshape(count, -1)
    measured = timed.mean(0)

    ratios, halves = estimated / measured, (timed[::2].mean(0), timed[1::2].mean(0))
    for n in np.argsort(measured) if options.each else ():
        print(f"{measured[n] * 1e3:9.1f} ms, estimated at {ratios[n]:.2f} of that: {recipes[n].label}")
    print(f"{model} on {hardware_name(backbone.device)}: {len(recipes)} recipes, {count} prompts each")
    print(f"Rank correlation of the timings of two halves of the prompts: {spearmanr(*halves).statistic:.3f}")
    print(
        f"Estimate over measurement: median {np.median(ratios):.2f}, {ratios.min():.2f} to {ratios.max():.2f}"
    )
    correlation, error = spearmanr(estimated, measured).statistic, np.median(np.abs(ratios - 1))
    targets = {
        f"rank correlation {correlation:.3f}, target {LEAST_CORRELATION}": correlation >= LEAST_CORRELATION,
        f"median error {error:.1%}, target {MOST_ERROR:.0%}": error <= MOST_ERROR,
    }
    for found, met in targets.items():
        print(f"{'met' if met else 'MISSED':6} {found}")


if __name__ == "__main__":
    main()

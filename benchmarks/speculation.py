"""What `speculate` saves in calls, and what a call with guesses costs.

python -m benchmarks.speculation calls                 # on tiny's puzzles, with targets
python -m benchmarks.speculation cost                  # a small shape with random weights
python -m benchmarks.speculation cost --device cuda    # LLaDA-8B's shape, with a target
"""

import argparse
import time
from statistics import fmean, median

import numpy as np

import maskfront
from benchmarks.engine import BLOCK, PROMPT, SHAPES, random_backbone
from maskfront.backbones.device import hardware_name, pick_device, pick_dtype
from maskfront.engine.engine import Engine
from maskfront.engine.request import Request
from maskfront.methods import Recipe
from maskfront_workloads.tasks.puzzles import Puzzles

GUESSES, PUZZLES, MOST_COST = (0, 1, 3, 7), 400, 1.25
RULES = {
    "one token a step": ("quota", 1.9),
    "threshold 0.95": ({"name": "threshold", "tau": 0.95}, 1.35),
    "two tokens a step": ({"name": "quota", "per_step": 2}, None),
    "eb": ("eb", None),
}
"""With how many times fewer calls 3 guesses are to make."""


def calls(options):
    model = maskfront.load("tiny", device=options.device, dtype="float32")
    prompts = [item.prompt for item in Puzzles().load(chat=True, seed=0).test[:PUZZLES]]
    print(f"Mean calls on {len(prompts)} puzzles, and milliseconds alone, with {GUESSES} guesses:")
    for label, (rule, target) in RULES.items():
        means, seconds, outputs = {}, [], []
        for count in GUESSES:
            requests = [
                model.request(one, {"rule": rule, "length": 16, "speculate": count}) for one in prompts
            ]
            decodes = list(model.generate_many(requests))
            means[count] = fmean(one.calls for one in decodes)
            outputs.append([one.ids for one in decodes])
            began = time.thread_time()
            for request in requests[:40]:
                list(model.generate_many([request]))
            seconds.append((time.thread_time() - began) / 40)
        changed = sum(len({tuple(ids) for ids in alike}) > 1 for alike in zip(*outputs, strict=True))
        saving = means[0] / means[3]
        verdict = f" (target {target}: {'met' if saving >= target else 'MISSED'})" if target else ""
        cells = (
            f"{means[count]:.2f} ({1000 * taken:.1f} ms)"
            for count, taken in zip(GUESSES, seconds, strict=True)
        )
        print(f"{label}: {', '.join(cells)}; {saving:.2f}x fewer with 3{verdict}; {changed} outputs changed")


def cost(options):
    """Each call that carries all its guesses is timed, with the steps that those then answer."""
    device = pick_device(options.device)
    name = "llada-8b" if device.type == "cuda" else "small"
    backbone = random_backbone(SHAPES[name], device, pick_dtype(device, "auto"))
    engine, prompt = Engine(backbone), np.random.default_rng(0).integers(1000, size=PROMPT).tolist()
    print(f"{name} on {hardware_name(device)}, a prompt of {PROMPT}, blocks of {BLOCK}, the dual cache:")
    medians = {}
    for count in (0, *GUESSES):  # The first warms up.
        job = engine.submit(
            Request(prompt, Recipe(length=2 * BLOCK, block=BLOCK, cache="dual", speculate=count))
        )
        engine.step()
        seconds = []
        while job.outcome is None:
            is_full = len(job.query.guesses) == count and job.decode.canvas.step > 0
            began = time.perf_counter()
            engine.step()
            seconds += [time.perf_counter() - began] * is_full
        medians[count] = median(seconds)
    for count, taken in medians.items():
        print(f"{count} guesses: {1000 * taken:.2f} ms a call, {taken / medians[0]:.2f}x")
    if device.type == "cuda":
        print(
            f"Target under {MOST_COST}x with 3: {'met' if medians[3] < MOST_COST * medians[0] else 'MISSED'}"
        )


if __name__ == "__main__":
    studies = {"calls": calls, "cost": cost}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args()
    studies[given.study](given)

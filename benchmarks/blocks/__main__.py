"""The block models against plain cached loops over the stock classes, on the same random weights.

    python -m benchmarks.blocks speed                  # a mid-sized shape, on one thread
    python -m benchmarks.blocks speed --device cuda    # the published shapes
    python -m benchmarks.blocks prefix                 # what sharing 5 shots saves a search

The two sides take turns, and each figure is a median. The floor is the necessary matrix work at the best
rate of one large matrix product in the same run. On one thread the clock is processor time.
"""

import argparse
import gc
import statistics
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from benchmarks.blocks import plain
from benchmarks.blocks.models import SIZES, both
from benchmarks.engine import matrix_rate, median_seconds
from maskfront.backbones.device import hardware_name, pick_device, pick_dtype
from maskfront.backbones.info import DTYPES
from maskfront.backbones.kernels.packed import pack_products
from maskfront.backbones.models.mlp import Experts
from maskfront.engine.engine import Engine
from maskfront.engine.request import Request
from maskfront.methods import Recipe
from maskfront.runtime.workers.heap import keep_freed_memory
from maskfront.search.tune.experiment import concurrent_trials

PROMPT, LENGTH, IN_FLIGHT = 128, 64, 16
LEAD_ALONE, LEAD_IN_FLIGHT, OVER_FLOOR, PREFIX_GAIN = 1.2, 2, 1.5, 2
SHOTS, QUESTION, ANSWER, ITEMS = 800, 64, 128, 8
"""In tokens, about those of 5-shot GSM8K."""


def taking_turns(works, device, runs):
    """The median seconds of each."""
    rounds = [[median_seconds(work, device, 1, warm=number > 0) for work in works] for number in range(runs)]
    return [statistics.median(seconds) for seconds in zip(*rounds, strict=True)]


def best_rate(device, dtype):
    """On a processor, oneDNN's product from packed weights may be far quicker than torch's own."""
    rate, size = matrix_rate(device, dtype), 2048
    if device.type != "cpu":
        return rate
    layer, x = (
        torch.nn.Linear(size, size, dtype=dtype).requires_grad_(False),
        torch.randn(size, size, dtype=dtype),
    )
    pack_products(layer)
    return max(rate, 2 * size**3 / median_seconds(lambda: layer(x), device, 5))


def necessary_flops(network, work):
    shape, per_row = network.shape, 0
    for block in network.blocks:
        per_row += sum(weight.numel() for weight in block.parameters() if weight.dim() == 2)
        for experts in (module for module in block.modules() if isinstance(module, Experts)):
            per_row += shape.experts.per_token * sum(weight[0].numel() for weight in experts.parameters())
    per_pair = shape.depth * 2 * shape.heads * shape.head_size
    return 2 * (work.rows * per_row + work.pairs * per_pair + work.head_rows * shape.width * shape.vocab_size)


def speed(family, options, device, dtype):
    """Prints a row, and yields each target with whether it is met."""
    stock, backbone = both(family, options.size, device, dtype)
    info, engine, is_gemma = backbone.info, Engine(backbone), family == "diffusion_gemma"
    recipe = Recipe(length=LENGTH, stop_at_eos=False)
    if is_gemma:
        rule = {"name": "renoise", "steps": plain.GEMMA_STEPS}
        recipe = Recipe(rule=rule, length=info.block_size, temperature=1, stop_at_eos=False)
    prompts = np.random.default_rng(0).integers(3, info.vocab_size, (IN_FLIGHT, PROMPT)).tolist()
    results = {}

    def ours(count):
        results["ours"] = list(
            engine.decode(Request(one, recipe, share_prefix=False) for one in prompts[:count])
        )

    def theirs(count):
        results["theirs"] = plain.decode(stock, info, prompts[:count], recipe.length)

    works = [partial(side, count) for count in (1, IN_FLIGHT) for side in (theirs, ours)]
    plain_s, alone_s, *in_flight = taking_turns(works[:2] if is_gemma else works, device, options.runs)
    lead = plain_s / alone_s
    row = f"| {family} | {recipe.length / plain_s:.1f} | {recipe.length / alone_s:.1f} | {lead:.2f}x |"
    target = 1 if is_gemma else LEAD_ALONE
    yield f"{family}, one request: {lead:.2f}x, target {target}x", lead >= target
    if is_gemma:
        print(row + " |" * 5, flush=True)
        return
    batched_s, together_s = in_flight
    flops = sum(necessary_flops(backbone.network, one.work) for one in results["ours"])
    lead, over = IN_FLIGHT * plain_s / together_s, together_s * best_rate(device, dtype) / flops
    same = sum(one.ids == ids for one, ids in zip(results["ours"], results["theirs"], strict=True))
    together = f"{IN_FLIGHT * LENGTH / together_s:.1f} | {lead:.2f}x | {batched_s / together_s:.2f}x"
    print(f"{row} {together} | {over:.2f} | {same} of {IN_FLIGHT} |", flush=True)
    yield f"{family}, {IN_FLIGHT} in flight: {lead:.2f}x, target {LEAD_IN_FLIGHT}x", lead >= LEAD_IN_FLIGHT
    yield (
        f"{family}, {IN_FLIGHT} in flight: {over:.2f} times the floor, target {OVER_FLOOR}",
        over <= OVER_FLOOR,
    )


def prefix(options, device, dtype):
    """Trials of six recipes, as many at once as a sweep would run, and with the memo on."""
    backbone, rng = both("sdar", options.size, device, dtype)[1], np.random.default_rng(0)
    shots, *questions = (
        rng.integers(3, backbone.info.vocab_size, size).tolist() for size in (SHOTS, *[QUESTION] * ITEMS)
    )
    recipes = [
        Recipe(rule={"name": "quota", "per_step": per_step}, length=ANSWER, block=block, stop_at_eos=False)
        for block, per_step in ((4, 1), (4, 2), (4, 4), (8, 2), (8, 4), (16, 4))
    ]
    requests = [Request(shots + question, recipe) for recipe in recipes for question in questions]
    wave = ITEMS * concurrent_trials(1, ITEMS, ITEMS, has_gpus=False)
    waves = [requests[start : start + wave] for start in range(0, len(requests), wave)]
    ids, rows = {}, {}

    def search(share):
        engine = Engine(backbone, memo_bytes=512 << 20)
        decodes = (engine.decode(replace(one, share_prefix=share) for one in wave) for wave in waves)
        ids[share], rows[share] = [one.ids for wave in decodes for one in wave], engine.rows_run

    alone_s, shared_s = taking_turns([partial(search, False), partial(search, True)], device, options.runs)
    same = sum(one == other for one, other in zip(ids[False], ids[True], strict=True))
    print(f"Unshared: {alone_s:.1f} s, {rows[False]} rows. Shared: {shared_s:.1f} s, {rows[True]} rows.")
    print(f"{same} of {len(ids[True])} outputs are equal.")
    gain = alone_s / shared_s
    yield f"the shared prefix: {gain:.2f}x cheaper, target {PREFIX_GAIN}x", gain >= PREFIX_GAIN


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["speed", "prefix"])
    parser.add_argument("--family", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--size", choices=["mid", "real"], help="default: mid on a CPU, else real")
    parser.add_argument("--dtype", choices=DTYPES, help="default: float32 on a CPU, else bfloat16")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    warnings.simplefilter("ignore", FutureWarning)  # transformers is renaming the argument for the cache.
    keep_freed_memory()  # As a worker does. It serves both sides.
    torch.set_num_threads(options.threads)
    device, targets = pick_device(options.device), []
    options.size = options.size or ("mid" if device.type == "cpu" else "real")
    dtype = pick_dtype(device, options.dtype or ("float32" if device.type == "cpu" else "bfloat16"))
    print(f"{hardware_name(device)}, {dtype}, torch {torch.__version__}, {options.size} shapes\n")
    if options.what == "prefix":
        targets += prefix(options, device, dtype)
    else:
        print(
            "| Family | Plain loop, tokens/s | Alone, tokens/s | Lead | 16 in flight, tokens/s | Lead ",
            end="",
        )
        print("| Against the loop batched | Time over the floor | Equal outputs |\n" + "|---" * 9 + "|")
        for family in options.family:
            targets += speed(family, options, device, dtype)
            gc.collect()
    print()
    for found, met in targets:
        print(f"{'met' if met else 'MISSED':6} {found}")


if __name__ == "__main__":
    main()

"""The engine against the machine, on a LLaDA-shaped model with random weights.

    python benchmarks/engine.py                    # a small shape on one thread, in about 5 minutes
    python benchmarks/engine.py --device cuda      # LLaDA-8B's shape

The floor is the necessary matrix work at the rate of one large matrix product in the same run; where the
processor has no instructions for the dtype, of one in float32. The plain loop is the usual one:
`transformers`, one request at a time, every logit, no cache. On one thread the clock is processor time.
Fast-dLLM is not run: its time is taken as the multiple of the floor that was recorded for it.
"""

import argparse
import statistics
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import transformers

from maskfront.backbones.architectures.shape import Shape
from maskfront.backbones.backbone import Backbone
from maskfront.backbones.description import Description
from maskfront.backbones.device import hardware_name, is_emulated, pick_device, pick_dtype
from maskfront.backbones.info import DTYPES, BackboneInfo
from maskfront.backbones.loading.checkpoint import Checkpoint
from maskfront.backbones.loading.weights import allocate
from maskfront.engine.engine import Engine
from maskfront.engine.request import Request
from maskfront.methods import Recipe

SMALL = Shape(8192, 512, 8, 8, 8, 1536, rope_theta=5e5, norm_eps=1e-5, max_length=4096)
SHAPES = {
    "small": SMALL,
    "llada-8b": replace(
        SMALL, vocab_size=126464, width=4096, depth=32, heads=32, kv_heads=32, mlp_width=12288
    ),
}
PROMPT, LENGTH, BLOCK = 128, 64, 32
PATIENCE_S = 30
FULL_BATCH, GPU_SHARE = 64, 0.6
LEADS = {("bfloat16", "dual", 1): 1.5, ("bfloat16", "dual", 16): 2.5}
"""The targets against Fast-dLLM. In any other setting it is not to be faster."""
SETTINGS = [(dtype, cache) for dtype in ("bfloat16", "float32") for cache in ("none", "dual")]
FAST_DLLM = {
    "emulated": dict(zip(SETTINGS, (10.7, 9.8, 1.57, 2.54), strict=True)),
    "native": dict(zip(SETTINGS, (2.4, 4.4, 1.3, 1.8), strict=True)),
}
"""Its time over the floor on one thread, by how the processor computes bfloat16. See docs/performance.md."""


def median_seconds(work, device, runs, warm=False):
    """After one run to warm up, unless the work is `warm` already or runs on a processor."""
    on_cpu, seconds = device.type == "cpu", []
    clock = time.thread_time if on_cpu and torch.get_num_threads() == 1 else time.perf_counter
    if not (on_cpu or warm):
        work()
        torch.accelerator.synchronize()
    while len(seconds) < runs and sum(seconds) < PATIENCE_S:
        began = clock()
        work()
        if not on_cpu:
            torch.accelerator.synchronize()
        seconds.append(clock() - began)
    return statistics.median(seconds)


def matrix_rate(device, dtype):
    size, repeats = (2048, 1) if device.type == "cpu" else (8192, 20)
    dtype = torch.float32 if is_emulated(device, dtype) else dtype
    a, b = torch.randn(2, size, size, device=device, dtype=dtype)
    return repeats * 2 * size**3 / median_seconds(lambda: [a @ b for _ in range(repeats)], device, 5)


def random_backbone(shape, device, dtype):
    network = allocate(shape, device, dtype)
    for weight in network.parameters():
        weight.normal_(0, 0.02) if weight.dim() > 1 else weight.fill_(1)
    sizes = {key: getattr(shape, key) for key in ("vocab_size", "width", "depth", "max_length")}
    info = BackboneInfo("random", "llada", "random", kv_width=shape.width, mask_id=0, end_ids=(1,), **sizes)
    return Backbone(Description(Checkpoint("random", Path()), info, None), network)


def timed_decode(engine, requests, device, runs):
    results = []
    seconds = median_seconds(lambda: results.append(list(engine.decode(requests))), device, runs)
    return seconds, len(results) - (device.type != "cpu"), results[0]


def necessary_flops(shape, work):
    per_row = shape.depth * shape.width * (4 * shape.width + 3 * shape.mlp_width)
    per_pair = shape.depth * 2 * shape.width
    return 2 * (work.rows * per_row + work.pairs * per_pair + work.head_rows * shape.width * shape.vocab_size)


@torch.inference_mode()
def plain_loop_seconds(shape, device, dtype, runs):
    config = transformers.LlamaConfig(
        vocab_size=shape.vocab_size,
        hidden_size=shape.width,
        num_hidden_layers=shape.depth,
        num_attention_heads=shape.heads,
        intermediate_size=shape.mlp_width,
        use_cache=False,
    )
    with device:
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    everywhere = torch.zeros(1, 1, PROMPT + LENGTH, PROMPT + LENGTH, device=device, dtype=dtype)

    def decode():
        ids = torch.randint(2, shape.vocab_size, (PROMPT + LENGTH,), device=device)
        ids[PROMPT:] = 0
        for step in range(LENGTH):
            start = PROMPT + step // BLOCK * BLOCK
            logits = model(ids[None], attention_mask=everywhere).logits[0, start : start + BLOCK].float()
            confidence, token = logits.softmax(-1).max(-1)
            best = confidence.masked_fill(ids[start : start + BLOCK] != 0, -1).argmax()
            ids[start + best] = token[best]

    return median_seconds(decode, device, runs)


def loads(options, device, cache):
    """How many requests are in flight, and by how much their prompts differ from `PROMPT`."""
    if device.type == "cpu":
        return [(count, 0) for count in options.in_flight or ([1, 16] if cache == "dual" else [1])]
    counts = options.in_flight or [1, 16, FULL_BATCH]
    return [(count, 0) for count in counts] + [(max(counts), PROMPT // 2)] * (max(counts) > 1)


def measure(options, device, name):
    """Print a table. Returns the time over the floor, by dtype, cache and requests in flight."""
    shape, dtype = SHAPES[options.shape], pick_dtype(device, name)
    rate, plain_s = matrix_rate(device, dtype), plain_loop_seconds(shape, device, dtype, options.runs)
    print(f"{hardware_name(device)}, {name}, torch {torch.__version__}: {rate / 1e12:.3g} TFLOP/s")
    print(f"Plain loop: {LENGTH / plain_s:.1f} tokens/s\n")
    print("| Cache | In flight | Prompts | Runs | Tokens/s | Against the plain loop ", end="")
    print("| Time over the floor | Share of the matrix rate |\n" + "|---" * 8 + "|")
    engine, rng, found = Engine(random_backbone(shape, device, dtype)), np.random.default_rng(0), {}
    for cache in options.cache:
        recipe = Recipe(length=LENGTH, block=BLOCK, cache=cache, stop_at_eos=False)
        for count, spread in loads(options, device, cache):
            sizes = np.linspace(PROMPT - spread, PROMPT + spread, count).round().astype(int)
            requests = [Request(rng.integers(2, shape.vocab_size, size).tolist(), recipe) for size in sizes]
            seconds, runs, results = timed_decode(engine, requests, device, options.runs)
            over = seconds * rate / sum(necessary_flops(shape, decoded.work) for decoded in results)
            found.setdefault((name, cache, count), over)
            prompts = f"{sizes[0]} to {sizes[-1]}" if spread else PROMPT
            speed = f"{count * LENGTH / seconds:.1f} | {count * plain_s / seconds:.1f}x"
            print(
                f"| {cache} | {count} | {prompts} | {runs} | {speed} | {over:.2f} | {1 / over:.0%} |",
                flush=True,
            )
    print()
    return found


def targets(options, device, over_floor):
    """For each measured setting that has a target: what was found, and whether that meets it."""
    for (dtype, cache, count), over in over_floor.items():
        setting = f"{dtype}, cache {cache}, {count} in flight"
        if (device.type, options.shape) == ("cuda", "llada-8b") and count >= FULL_BATCH:
            yield (
                f"{setting}: {1 / over:.0%} of the matrix rate, target {GPU_SHARE:.0%}",
                1 / over >= GPU_SHARE,
            )
        elif (device.type, options.shape, options.threads) == ("cpu", "small", 1):
            recorded = FAST_DLLM["emulated" if is_emulated(device, torch.bfloat16) else "native"]
            if theirs := recorded.get((dtype, cache)):
                lead, target = theirs / over, LEADS.get((dtype, cache, count), 1)
                yield f"{setting}: {lead:.2f}x Fast-dLLM's recorded speed, target {target}x", lead >= target


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--shape", choices=SHAPES, help="default: small on a CPU, else llada-8b")
    parser.add_argument("--dtype", nargs="+", choices=DTYPES, help="default: bfloat16, and float32 on a CPU")
    parser.add_argument("--cache", nargs="+", choices=["none", "prefix", "dual"], default=["none", "dual"])
    parser.add_argument("--in-flight", type=int, nargs="+")
    parser.add_argument("--runs", type=int, default=3, help=f"fewer, once they have taken {PATIENCE_S} s")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    device, over_floor = pick_device(options.device), {}
    options.shape = options.shape or ("small" if device.type == "cpu" else "llada-8b")
    for name in options.dtype or (["bfloat16", "float32"] if device.type == "cpu" else ["bfloat16"]):
        over_floor |= measure(options, device, str(pick_dtype(device, name)).removeprefix("torch."))
    for found, met in targets(options, device, over_floor):
        print(f"{'met' if met else 'MISSED':6} {found}")


if __name__ == "__main__":
    main()

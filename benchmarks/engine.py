"""The engine against the machine, on a LLaDA-shaped model with random weights.

    python benchmarks/engine.py                               # a small shape, on whatever device there is
    python benchmarks/engine.py --device cpu --threads 1 --dtype bfloat16 --cache dual
    python benchmarks/engine.py --shape llada-8b --device cuda

The floor is the necessary matrix work at the rate of one large matrix product in the same run; where the
processor has no instructions for the dtype, of one in float32. The plain loop is the usual one:
`transformers`, one request at a time, every logit, no cache. On one thread the clock is processor time.
"""

import argparse
import statistics
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import transformers

from maskfront.backbones.backbone import Backbone
from maskfront.backbones.checkpoint import Checkpoint
from maskfront.backbones.description import Description
from maskfront.backbones.device import hardware_name, is_emulated, pick_device, pick_dtype
from maskfront.backbones.families import Shape
from maskfront.backbones.info import BackboneInfo
from maskfront.backbones.weights import allocate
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


def median_seconds(work, device, runs):
    """After one run to warm up, which a processor does not need."""
    on_cpu, seconds = device.type == "cpu", []
    clock = time.thread_time if on_cpu and torch.get_num_threads() == 1 else time.perf_counter
    for _ in range(runs + (not on_cpu)):
        began = clock()
        work()
        if not on_cpu:
            torch.accelerator.synchronize()
        seconds.append(clock() - began)
    return statistics.median(seconds[-runs:])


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
    return median_seconds(lambda: results.append(list(engine.decode(requests))), device, runs), results[0]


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


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--shape", choices=SHAPES, default="small")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--in-flight", type=int, nargs="+", default=[1, 16])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--cache", nargs="+", choices=["none", "prefix", "dual"], default=["none", "dual"])
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    shape, device = SHAPES[options.shape], pick_device(options.device)
    dtype = pick_dtype(device, options.dtype)
    rate, plain_s = matrix_rate(device, dtype), plain_loop_seconds(shape, device, dtype, options.runs)
    print(f"{hardware_name(device)}, {dtype}, torch {torch.__version__}: {rate / 1e12:.3g} TFLOP/s")
    print(f"Plain loop: {LENGTH / plain_s:.1f} tokens/s\n")
    print("| Cache | In flight | Prompts | Tokens/s | Against the plain loop | Share of the matrix rate |")
    print("|---|---|---|---|---|---|")
    engine, rng = Engine(random_backbone(shape, device, dtype)), np.random.default_rng(0)
    loads = [(count, 0) for count in options.in_flight]
    loads += [(max(options.in_flight), PROMPT // 2)] * (max(options.in_flight) > 1)
    for cache in options.cache:
        recipe = Recipe(length=LENGTH, block=BLOCK, cache=cache, stop_at_eos=False)
        for count, spread in loads:
            sizes = np.linspace(PROMPT - spread, PROMPT + spread, count).round().astype(int)
            requests = [Request(rng.integers(2, shape.vocab_size, size).tolist(), recipe) for size in sizes]
            seconds, results = timed_decode(engine, requests, device, options.runs)
            floor_s = sum(necessary_flops(shape, decoded.work) for decoded in results) / rate
            prompts = f"{sizes[0]} to {sizes[-1]}" if spread else PROMPT
            speed = (
                f"{count * LENGTH / seconds:.1f} | {count * plain_s / seconds:.1f}x | {floor_s / seconds:.0%}"
            )
            print(f"| {cache} | {count} | {prompts} | {speed} |", flush=True)


if __name__ == "__main__":
    main()

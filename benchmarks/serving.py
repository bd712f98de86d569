"""`maskfront serve` on loopback, from an empty MASKFRONT_HOME.

    python benchmarks/serving.py faults
    python benchmarks/serving.py speed --dtype bfloat16

`faults`: 64 clients send 5,000 requests to `tiny`, half of them streamed, while the aliases move and a
worker is killed. The right text is the held-out output of the sweep and trial that a reply names.
`speed`: the throughput of 1 and 16 clients on ModernBERT-base, and the time that the server adds.
"""

import argparse
import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from statistics import median, quantiles

import aiohttp
import psutil

import maskfront
from maskfront.records.folder import finished_sweep

MASKFRONT = [sys.executable, "-m", "maskfront"]
HANG_S = 60
VERSIONS = [
    ["{rule: quota}", "{rule: {name: threshold, tau: 0.9}}", "{rule: tracelock}"],
    [
        "{rule: {name: quota, per_step: 2}}",
        "{rule: eb, block: 8, cache: dual}",
        "{rule: wino, temperature: 0.7}",
    ],
]


def swept(out, model, task, recipes, items, dtype):
    settings = [f"--set={one}" for one in (f"dtype={dtype}", "items.timing=1", "workers={max: 1, gpus: 0}")]
    what = ["--model", model, "--task", task, "--items", str(items), "--out", str(out), *settings]
    if not (out / "front.json").exists():
        command = [*MASKFRONT, "eval", *what, *(f"--recipe={recipe}" for recipe in recipes)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return finished_sweep(out)


@contextmanager
def serving(*arguments):
    command = [*MASKFRONT, "serve", *map(str, arguments), "--port", "0"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server, re.search(r"http://\S+/v1", server.stdout.readline())[0] + "/completions"
        finally:
            server.terminate()


def memory_mb(server):
    """The proportional set size of all its processes."""
    total = 0
    for process in (server, *server.children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return round(total / 2**20)


async def ask(session, url, **body):
    """The text and the reply's `maskfront`, or None and the seconds to wait after a retryable error."""
    async with session.post(url, json=body) as response:
        if response.status in (429, 503):
            return None, int(response.headers["Retry-After"])
        response.raise_for_status()
        content = await response.text()
    if not body.get("stream"):
        return (reply := json.loads(content))["choices"][0]["text"], reply["maskfront"]
    *events, last = re.findall(r"^data: (.*)$", content, re.MULTILINE)
    if last != "[DONE]":
        assert json.loads(last)["error"]["code"] == "backbone_unavailable", last
        return None, 1
    chunks = [json.loads(event) for event in events]
    return "".join(chunk["choices"][0]["text"] for chunk in chunks), chunks[-1]["maskfront"]


async def clients(count, jobs, work):
    async def client():
        for job in source:
            await work(session, job)

    source, began = iter(jobs), time.perf_counter()
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(HANG_S)) as session:
        await asyncio.gather(*(client() for _ in range(count)))
    return time.perf_counter() - began


def faults(options, scratch):
    folders = [
        swept(scratch / f"tiny-{number}", "tiny", "puzzles", recipes, 200, "float32")
        for number, recipes in enumerate(VERSIONS)
    ]
    versions = [maskfront.publish(folder.path, "puzzles", allow_unconfirmed=True) for folder in folders]
    right = {
        (f"{version}:{trial}", items[output.item]["prompt"]): output.text
        for version, folder in zip(versions, folders, strict=True)
        for items in [folder.items()]
        for trial in range(3)
        for output in folder.outputs(trial, "holdout")
    }
    prompts = sorted({prompt for _, prompt in right})
    models = [
        "puzzles",
        "puzzles@fastest",
        "puzzles@best",
        *(f"puzzles:{trial}" for trial in range(3)),
        "puzzles",
    ]
    outcomes, memory, seconds, total = Counter(), {}, [], options.requests

    from maskfront.registry.publish import roll_back

    with serving("puzzles", "--workers", options.workers) as (server, url):

        def kill():
            next(
                one for one in server.children(recursive=True) if "StreamingWorker" in one.cmdline()[0]
            ).kill()

        events = {total // 5 + 1: lambda: roll_back("puzzles"), 2 * total // 5 + 1: kill}

        async def request(session, number):
            if number in events:
                await asyncio.to_thread(events[number])
            if (number + 1) % (total // 10) == 0:
                memory[number + 1] = await asyncio.to_thread(memory_mb, server)
            prompt, model, began = (
                prompts[number % len(prompts)],
                models[number % len(models)],
                time.perf_counter(),
            )
            try:
                text, facts = await ask(session, url, model=model, prompt=prompt, stream=number % 2 == 1)
            except (TimeoutError, aiohttp.ClientError) as error:
                outcomes["HUNG" if isinstance(error, TimeoutError) else f"FAILED: {error}"] += 1
                return
            seconds.append(time.perf_counter() - began)
            if text is None:
                outcomes["retryable error"] += 1
                await asyncio.sleep(facts)
            else:
                is_right = text == right[facts["name"], prompt]
                outcomes[f"right text of version {facts['version']}" if is_right else "WRONG TEXT"] += 1

        took = asyncio.run(clients(64, range(total), request))
    print(f"{total} requests in {took:.0f} s; median {median(seconds):.2f} s, slowest {max(seconds):.2f} s")
    print(*(f"{count:>6}  {outcome}" for outcome, count in sorted(outcomes.items())), sep="\n")
    print("MB after so many requests:", dict(sorted(memory.items())))
    sys.exit(any(outcome[0].isupper() for outcome in outcomes))


def speed(options, scratch):
    openings = files("maskfront_workloads.tasks").joinpath("openings.txt").read_text().splitlines()
    (data := scratch / "items.jsonl").write_text(
        "".join(json.dumps({"prompt": prompt, "answer": "-"}) + "\n" for prompt in openings[:3])
    )
    task, recipe = json.dumps({"name": "exact_match", "data": str(data)}), f"{{length: {options.length}}}"
    folder = swept(
        scratch / f"{options.dtype}-{options.length}", options.model, task, [recipe], 1, options.dtype
    )
    if options.prepare:
        return
    model, timings = maskfront.load(options.model, device="cpu", dtype=options.dtype), []
    model.generate(openings[0], recipe)
    with serving(folder.path) as (_, url):

        async def request(session, prompt):
            began = time.perf_counter()
            text, facts = await ask(session, url, model="eval", prompt=prompt)
            assert text is not None
            return 1000 * (time.perf_counter() - began), facts["decode_ms"]

        async def paired(session, prompt):
            began = time.perf_counter()
            model.generate(prompt, recipe)
            timings.append((1000 * (time.perf_counter() - began), *await request(session, prompt)))

        asyncio.run(clients(1, openings[-3:], request))
        asyncio.run(clients(1, openings[: options.alone], paired))
        crowded = openings[: options.crowded]
        together = len(crowded) / asyncio.run(clients(16, crowded, request))
    alone = 1000 * len(timings) / sum(served for _, served, _ in timings)
    print(f"{options.dtype}, length {options.length}, one token a step")
    print(f"requests/s: {alone:.2f} with 1 client, {together:.2f} with 16: {together / alone:.2f} times")
    print(f"median latency with 1 client: {median(served for _, served, _ in timings):.0f} ms")
    for name, column in (("the engine's time for that request", 2), ("the same request without a server", 0)):
        low, middle, high = quantiles((timing[1] - timing[column] for timing in timings), n=4)
        print(f"  beyond {name}: {middle:.1f} ms (quartiles {low:.1f} and {high:.1f})")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--keep", type=Path, help="A folder that keeps the sweeps for the next run.")
    kinds = parser.add_subparsers(required=True)
    (kind := kinds.add_parser("faults")).set_defaults(run=faults)
    kind.add_argument("--requests", type=int, default=5000)
    kind.add_argument("--workers", type=int, default=1)
    (kind := kinds.add_parser("speed")).set_defaults(run=speed)
    kind.add_argument("--model", default="answerdotai/ModernBERT-base")
    kind.add_argument("--dtype", default="bfloat16")
    kind.add_argument("--length", type=int, default=4)
    kind.add_argument("--alone", type=int, default=16, help="Requests from one client.")
    kind.add_argument("--crowded", type=int, default=32, help="Requests from 16 clients.")
    kind.add_argument("--prepare", action="store_true", help="Only make the sweep, for --keep.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ.pop("MLFLOW_TRACKING_URI", None)
        os.environ["MASKFRONT_HOME"] = home
        (scratch := (options.keep or Path(home)).resolve()).mkdir(exist_ok=True)
        options.run(options, scratch)


if __name__ == "__main__":
    main()

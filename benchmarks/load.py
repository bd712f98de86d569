"""A sweep's p95 under `load`, against what clients in another process measure on `maskfront serve`.

python -m benchmarks.load tiny-block
python -m benchmarks.load tiny modernbert
"""

import argparse
import asyncio
import os
import subprocess
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import aiohttp
import numpy as np

from benchmarks.serving import HANG_S, MASKFRONT, ask, clients, serving
from maskfront.records.folder import finished_sweep

MOST_ERROR, CLIENTS, SHARE_OF_THROUGHPUT = 0.25, 16, 0.5
SETTLING_S = 5
"""Serve's controller takes a core for the first seconds after the server is up."""
STUDIES = {
    "tiny": ("tiny", "puzzles", ["{rule: quota}", "{rule: threshold}"], 600),
    "tiny-block": ("tiny-block", "chains", ["{rule: quota, block: 16}", "{rule: threshold, block: 16}"], 200),
    "modernbert": (
        "answerdotai/ModernBERT-base",
        "continuation",
        ["{rule: quota, length: 2}", "{rule: {name: quota, per_step: 2}, length: 2}"],
        64,
    ),
}
"""The model, the task, the recipes and the requests to time."""


def predicted(out, study, load):
    model, task, recipes, requests = study
    settings = [
        "dtype=float32",
        "items.timing=2",
        "workers={max: 1, gpus: 0}",
        load,
        f"load.requests={requests}",
    ]
    command = [
        *MASKFRONT,
        "eval",
        "--model",
        model,
        "--task",
        task,
        "--items",
        str(min(requests, 100)),
        "--out",
        str(out),
    ]
    command += [*(f"--recipe={one}" for one in recipes), *(f"--set={one}" for one in settings)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return finished_sweep(out)


async def measured(url, model, prompts, count, rate=None):
    """The p95 of `count` requests, between others that warm the server up and keep it loaded."""
    seconds, total = {}, count + 2 * CLIENTS

    async def timed(session, job):
        (number, prompt), began = job, time.perf_counter()
        text, _ = await ask(session, url, model=model, prompt=prompt)
        assert text is not None, "the server turned a request away"
        seconds[number] = time.perf_counter() - began

    async def at(moment, session, job):
        await asyncio.sleep(moment)
        await timed(session, job)

    jobs = list(enumerate(islice(cycle(prompts), total)))
    if rate:
        moments = np.sort(np.random.default_rng(1).uniform(0, total / rate, total))
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(HANG_S)) as session:
            await asyncio.gather(
                *(at(moment, session, job) for moment, job in zip(moments, jobs, strict=True))
            )
    else:
        await clients(CLIENTS, jobs, timed)
    return np.quantile([seconds[number] for number in range(CLIENTS, CLIENTS + count)], 0.95)


def compare(name, scratch):
    study = STUDIES[name]
    closed = predicted(scratch / f"{name}-clients", study, f"load.clients={CLIENTS}")
    rate = round(SHARE_OF_THROUGHPUT * closed.front().baseline.under_load.requests_per_s, 1)
    opened = predicted(scratch / f"{name}-rate", study, f"load.rate={rate}")
    prompts = [row["prompt"].removeprefix("user: ") for row in closed.items().values()]
    with serving(closed.path, "--allow-unconfirmed") as (_, url):
        time.sleep(SETTLING_S)
        for front, traffic in ((closed.front(), None), (opened.front(), rate)):
            for point in front.points:
                model, ours = f"{closed.front().name}:{point.trial}", point.under_load.p95_s
                theirs = asyncio.run(measured(url, model, prompts, study[3], traffic))
                error = ours / theirs - 1
                print(
                    f"{name}, {point.label}, at {front.traffic}: p95 predicted {1000 * ours:.0f} ms, "
                    f"measured {1000 * theirs:.0f} ms, {error:+.0%} (target within {MOST_ERROR:.0%}: "
                    f"{'met' if abs(error) <= MOST_ERROR else 'MISSED'})",
                    flush=True,
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("studies", nargs="+", choices=STUDIES)
    chosen = parser.parse_args().studies
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MASKFRONT_HOME"] = folder
        for one in chosen:
            compare(one, Path(folder))

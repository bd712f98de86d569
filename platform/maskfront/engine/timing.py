"""Timings of an otherwise idle engine. Each request pays for all its work: no memo, and no shared prefix."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from maskfront.engine.engine import Engine
from maskfront.engine.probes import block_probes, canvas_probes
from maskfront.engine.request import Decoded, Request, Work

_CALIBRATION_S = 1.0


def time_alone(engine: Engine, requests: Sequence[Request]) -> list[tuple[float, int]]:
    """Seconds and answer tokens for each request, one at a time."""
    timed = (_time_together(engine, [request]) for request in requests)
    return [(seconds, len(engine.backbone.description.answer_ids(last.ids))) for seconds, last in timed]


def calibrate(
    engine: Engine, prompts: Sequence[Sequence[int]], length: int, concurrency: int = 1
) -> list[tuple[Work, float]]:
    """Pairs of work and seconds per request that span the shapes of a sweep."""
    short, long = min(prompts, key=len), max(prompts, key=len)
    info = engine.backbone.info
    probes = (
        block_probes(info, short, long) if info.has_exact_cache else canvas_probes(info, short, long, length)
    )
    requests = [_unshared(Request(*probe)) for probe in probes]
    if engine.backbone.device.type == "cpu":
        _time_together(engine, requests[:1])
        once = [_time_together(engine, [request] * concurrency) for request in requests]
        if sum(seconds for seconds, _ in once) > _CALIBRATION_S:
            # With passes this long, warmth and the rule's time hardly count, and a round is dear.
            return [(decoded.work, seconds / concurrency) for seconds, decoded in once]
    works = _count_as_a_search_does(engine, requests)
    rounds: list[list[float]] = []
    began = time.perf_counter()
    while len(rounds) < 2 or time.perf_counter() - began < _CALIBRATION_S:
        rounds.append([_time_together(engine, [request] * concurrency)[0] for request in requests])
    # Latency is a mean, which the best round would understate. Only the odd pause is left out.
    trimmed = len(rounds) // 8
    seconds = np.sort(rounds, axis=0)[trimmed : len(rounds) - trimmed].mean(0) / concurrency
    return list(zip(works, seconds.tolist(), strict=True))


def _count_as_a_search_does(engine: Engine, requests: list[Request]) -> list[Work]:
    """In a batch, and a large one if the model is quick. This also warms the engine up.

    There a rule takes less time than alone, where each pass drives its code from the processor's cache.
    The difference must end up in the price of a read.
    """
    for copies in (1, 4, 16):
        began = time.perf_counter()
        works = [decoded.work for decoded in engine.decode(requests * copies)]
        if time.perf_counter() - began > _CALIBRATION_S / 4:
            break
    return works[-len(requests) :]


def _time_together(engine: Engine, requests: Sequence[Request]) -> tuple[float, Decoded]:
    began = time.perf_counter()
    decoded = list(engine.decode(_unshared(request) for request in requests))
    return time.perf_counter() - began, decoded[-1]


def _unshared(request: Request) -> Request:
    return replace(request, memo=False, share_prefix=False)

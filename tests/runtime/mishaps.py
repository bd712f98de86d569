"""A worker that only waits, and to which things happen. A request's `length` says what."""

import asyncio
import os
import warnings
from dataclasses import replace

import numpy as np

from benchmarks.waiting import Waiting
from maskfront.engine.request import DecodeError
from maskfront.fitting import Fitter, Request
from maskfront.methods import Move, Part, Recipe, Rule
from maskfront.runtime.workers.failures import Failure

SLOW, CRASHES, GREEDY, TOO_GREEDY, POISONS = 11, 12, 13, 14, 15
ROOM = 20
"""The greedy decodes that fit the memory at once."""


class Accident(Waiting):
    is_poisoned, parts_received = False, 0

    async def add_part(self, part):
        self.parts_received += 1
        await super().add_part(part)

    async def decode(self, requests):
        length = requests[0].recipe.length
        if length == CRASHES:
            os._exit(1)
        if length == POISONS or self.is_poisoned:
            self.is_poisoned = True
            return Failure.of(RuntimeError("CUDA error: device-side assert triggered"))
        if length == TOO_GREEDY or (length == GREEDY and len(requests) > ROOM):
            return Failure.of(RuntimeError("CUDA out of memory."))
        await asyncio.sleep(0.5 * (length == SLOW))
        decoded = await super().decode(requests)
        for one, request, whole in zip(decoded, requests, self._with_parts(requests), strict=True):
            one.counts.update(pid=os.getpid(), seed=request.seed[-1], parts_received=self.parts_received)
            if request.part:
                one.counts.update(sent=len(request.part.tensors), held=len(whole.part.tensors))
        return decoded


class Motley(Accident):
    """Each is another kind of hardware, and dies when it is first asked to time, unless one has before."""

    token = None

    async def describe(self):
        return replace(await super().describe(), hardware=f"kind {os.getpid()}")

    async def calibrate(self, prompts, length, concurrency):
        samples = await super().calibrate(prompts, length, concurrency)
        return [(work, seconds * (2 if self.token.exists() else 1)) for work, seconds in samples]

    async def time_alone(self, requests):
        if not self.token.exists():
            self.token.touch()
            os._exit(1)
        if any(request.recipe.rule.name == "factor" for request in requests):
            raise DecodeError("OutOfMemoryError")
        return await super().time_alone(requests)

    async def decode(self, requests):
        if not requests[0].memo and requests[0].recipe.rule.name == "eb":
            return Failure.of(DecodeError("the logits hold NaN"))
        return await super().decode(requests)


class Sabotaged(Fitter):
    """Kills the first other worker that it collects from, and then once the worker that it runs on."""

    token: str

    def fit(self, bench):
        requests = (Request([5], Recipe(length=16), (number,), memo=False) for number in range(200))
        seeds, has_killed = [], os.path.exists(self.token)  # noqa: PTH110
        for decoded in bench.decode(requests):
            seeds.append(decoded.counts["seed"])
            if not has_killed and decoded.counts["pid"] != os.getpid():
                os.kill(decoded.counts["pid"], 9)
                has_killed = True
        if not os.path.exists(self.token):  # noqa: PTH110
            np.save(self.token, [*seeds, has_killed])
            os._exit(1)
        return Part("sabotaged", bench.backbone.identity, {"seeds": np.array(seeds)})


class Raising(Rule):
    def step(self, canvas, seen):
        raise ZeroDivisionError("boom")


class Endless(Rule):
    def step(self, canvas, seen):
        while True:
            pass


class Doubtful(Rule):
    def step(self, canvas, seen):
        warnings.warn("this rule has doubts", stacklevel=1)
        return Move(canvas.masked[:1])

"""A stand-in for the worker that only waits, so that all that is left to measure is the platform.

It takes one decode at a time. Its answers are a fixed function of the recipe and the prompt: a recipe is
right about more puzzles the more steps it takes, which gives the search a real front.
"""

import asyncio
import hashlib
from functools import cached_property
from types import SimpleNamespace

from maskfront.backbones.description import describe
from maskfront.engine.request import Decoded, Work
from maskfront.runtime.backend import WorkerInfo
from maskfront.runtime.workers.worker import Worker
from maskfront_workloads.tasks.puzzles import Puzzles

TASK = {"name": "puzzles", "kinds": ["shuffle"], "count": 1000}


def share(*words):
    return int.from_bytes(hashlib.sha256(repr(words).encode()).digest()[:4]) / 2**32


def steps_of(recipe):
    return 1 + int(share(recipe.key) * recipe.length) if recipe.rule.name != "quota" else recipe.length


class Waiting(Worker):
    seconds = 0.0
    """For each decode."""

    @cached_property
    def _model(self):
        return describe(self._config.source)

    @cached_property
    def _service(self):
        """As much of one as a fit looks at."""
        return SimpleNamespace(
            engine=SimpleNamespace(backbone=SimpleNamespace(info=self._model.info, device="cpu"))
        )

    @cached_property
    def _answers(self):
        task = Puzzles(kinds=TASK["kinds"], count=TASK["count"])
        pools = task.load(chat=True, seed=0)
        items = (*pools.train, *pools.test)
        return {tuple(self._model.encode(item.prompt)): task.ideal_output(item) for item in items}

    @cached_property
    def _device(self):
        return asyncio.Lock()

    async def describe(self):
        assert self._answers  # Drawn now, and not within the first decode.
        return WorkerInfo(self._model.info.identity, "a stand-in", "cpu", "float32")

    async def decode(self, requests):
        async with self._device:
            await asyncio.sleep(self.seconds * len(requests))
        key, steps = requests[0].recipe.key, steps_of(requests[0].recipe)  # A call holds one recipe.
        return [self._decoded(request, key, steps) for request in requests]

    async def calibrate(self, prompts, length, concurrency):
        return [(Work(steps=steps, passes=steps), steps / 100) for steps in (1, length)]

    async def time_alone(self, requests):
        return [(steps_of(request.recipe) / 100, request.recipe.length) for request in requests]

    async def replay(self, requests):
        (request,) = requests
        return [self._decoded(request, request.recipe.key, steps_of(request.recipe)).ids]

    def _decoded(self, request, key, steps):
        prompt = tuple(request.prompt_ids)
        is_right = share(prompt, key) < (steps / request.recipe.length) ** 0.3
        text = self._answers.get(prompt, "") if is_right else "0"
        ids = self._model.tokenizer.encode(text)
        return Decoded(ids, text, Work(steps=steps, passes=steps), [0] * len(ids))


def waiting(seconds):
    return type("Waiting", (Waiting,), {"seconds": seconds})

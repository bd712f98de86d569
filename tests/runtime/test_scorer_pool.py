"""Scorers on a thread, and in actors on real Ray."""

import asyncio
import os
import time
import warnings
from contextlib import closing
from itertools import count
from typing import ClassVar

import psutil
import pytest

from maskfront.config.workers import Workers
from maskfront.engine.request import DecodeError
from maskfront.errors import UserError
from maskfront.runtime import scorer_pool
from maskfront.runtime.scorer_pool import ScorerPool
from maskfront.tasks import Item, Scorer, Task


@pytest.mark.usefixtures("ray_cluster")
def test_a_scorer_in_an_actor_sees_an_output_once_and_a_failure_is_not_remembered():
    class Counting(Scorer):
        seen = count()

        def score(self, items, outputs):
            turns = [next(self.seen) for _ in outputs]
            return [{"quality": 2 if turn == 3 else 1, "turn": turn} for turn in turns]

    class Counted(Task):
        isolation: ClassVar = "model"
        name: ClassVar = "counted"

        def scorer(self):
            return Counting()

    async def scenario(scoring):
        async def turns(prompts, outputs):
            return [score["turn"] for score in await scoring.score_once([*map(Item, prompts)], outputs)]

        assert await asyncio.gather(turns("aab", "xxx"), turns("ba", "xx")) == [[0, 0, 1], [1, 0]]
        assert await turns("aa", "yx") == [2, 0]
        with pytest.raises(UserError, match="between 0 and 1"):
            await turns("a", "z")
        assert await turns("a", "z") == [4]
        assert (await scoring.score([Item("a")], ["x"]))[0]["turn"] == 5

    with closing(ScorerPool(Counted())) as scoring:
        asyncio.run(scenario(scoring))


def moody_task(where):
    """Its scorer warns as it loads, takes 0.2 s for the output "slow", and never returns for "stuck"."""

    class Moody(Scorer):
        def __init__(self):
            if where != "none":
                warnings.warn("generated code is not isolated", stacklevel=1)

        def score(self, items, outputs):
            while "stuck" in outputs:
                time.sleep(0.01)
            time.sleep(0.2 * outputs.count("slow"))
            return [{"quality": 1, "pid": os.getpid()}] * len(outputs)

    class MoodyTask(Task):
        isolation: ClassVar = where
        name: ClassVar = "moody"

        def scorer(self):
            return Moody()

    return MoodyTask()


@pytest.fixture
def short_deadline(monkeypatch):
    monkeypatch.setattr(scorer_pool, "Workers", lambda: Workers(timeout_seconds=1))


async def scores_around_a_stuck_call(scorers):
    (before,) = await scorers.score_once([Item("a")], ["x"])
    with pytest.raises(DecodeError, match="the scorer of 'moody' did not return in 1 s"):
        await scorers.score_once([Item("a")], ["stuck"])
    (after,) = await scorers.score_once([Item("a")], ["y"])
    return before, after


@pytest.mark.usefixtures("ray_cluster", "short_deadline")
def test_a_stuck_actor_is_replaced_and_the_warning_of_both_arrives_once():
    heard = []
    with closing(ScorerPool(moody_task("model"), on_warning=heard.append)) as scorers:
        before, after = asyncio.run(scores_around_a_stuck_call(scorers))
    assert before["pid"] != after["pid"]
    assert not psutil.pid_exists(int(before["pid"]))
    assert heard == ["generated code is not isolated"]


@pytest.mark.usefixtures("short_deadline")
def test_a_stuck_thread_is_replaced_and_its_stack_is_logged(caplog):
    with closing(ScorerPool(moody_task("none"))) as scorers:
        assert [score["quality"] for score in asyncio.run(scores_around_a_stuck_call(scorers))] == [1, 1]
    assert "time.sleep(0.01)" in caplog.text


@pytest.mark.usefixtures("short_deadline")
def test_the_deadline_is_for_one_output_and_not_for_a_batch():
    with closing(ScorerPool(moody_task("none"))) as scorers:
        assert len(asyncio.run(scorers.score([Item("a")] * 6, ["slow"] * 6))) == 6

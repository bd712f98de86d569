"""The pool on real Ray, with actors that load no model and so start quickly."""

import asyncio
import os
import signal
import time
from contextlib import closing

import numpy as np
import psutil
import pytest

from maskfront.config.workers import Workers
from maskfront.engine.request import DecodeError, Request
from maskfront.errors import UserError
from maskfront.methods import Part, Recipe
from maskfront.runtime.pool import Pool
from maskfront.runtime.workers import capacity, placement
from tests.runtime import mishaps

pytestmark = pytest.mark.usefixtures("ray_cluster")


@pytest.fixture
def on_a_cluster(monkeypatch):
    """The tests' Ray, taken for one that others share and that may grow."""
    monkeypatch.setattr(placement, "is_local", lambda: False)


def with_pool(scenario, **workers):
    with closing(Pool("tiny", "float32", Workers(**{"gpus": 0} | workers), mishaps.Accident)) as pool:
        return asyncio.run(asyncio.wait_for(scenario(pool), 300))


def requests(count, length=16, part=None):
    return [Request([at], Recipe(length=length), (at,), part) for at in range(count)]


async def decoded(pool, some):
    found = [pair async for chunk in pool.decode(some) for pair in chunk]
    assert sorted((at, one.counts["seed"]) for at, one in found) == [(at, at) for at in range(len(some))]
    return [one.counts for _, one in found]


async def until(condition):
    while not condition():
        await asyncio.sleep(0.05)


@pytest.mark.usefixtures("on_a_cluster")
def test_the_pool_grows_with_the_queue_replaces_the_dead_and_shrinks_to_nothing():
    part = Part("any", "any", {"weights": np.zeros(1 << 20)})

    async def scenario(pool):
        await decoded(pool, requests(4, mishaps.SLOW))
        assert len(pool.group.workers) == 1, "a few decodes need no second worker"
        counts = []
        while len({one["pid"] for one in counts}) < 2:
            counts = await decoded(pool, requests(100, mishaps.SLOW, part))
        assert {(one["parts_received"], one["sent"], one["held"]) for one in counts} == {(1, 0, 1)}

        before, work = sum(shift["decodes"] for shift in pool.usage().workers), []
        async for chunk in pool.decode(requests(1000, mishaps.SLOW)):
            if not work:
                os.kill(victim := chunk[0][1].counts["pid"], signal.SIGKILL)
            work += [at for at, _ in chunk]
        assert sorted(work) == list(range(1000))
        assert sum(shift["decodes"] for shift in pool.usage().workers) - before == 1000
        assert [shift["pid"] for shift in pool.usage().workers if shift["ended"] == "lost"] == [victim]

        await until(lambda: not pool.group.workers)
        assert {shift["ended"] for shift in pool.usage().workers} == {"lost", "idle"}
        await until(lambda: not any(psutil.pid_exists(shift["pid"]) for shift in pool.usage().workers))
        await decoded(pool, requests(1))

    with_pool(scenario, min=0, max=2, idle_seconds=2)


@pytest.mark.parametrize(
    ("deadly", "reason"), [(mishaps.CRASHES, "took down its worker"), (mishaps.POISONS, "CUDA")]
)
def test_a_shortage_of_memory_shrinks_the_batch_and_a_deadly_recipe_fails_alone(deadly, reason):
    async def scenario(pool):
        lengths = (mishaps.GREEDY, mishaps.TOO_GREEDY, deadly, 16)
        work = (decoded(pool, requests(40, length)) for length in lengths)
        return await asyncio.gather(*work, return_exceptions=True), pool.usage().workers

    (greedy, too_greedy, crashing, innocent), shifts = with_pool(scenario, max=1)
    assert (len(greedy), len(innocent)) == (40, 40)
    assert (type(too_greedy), type(crashing)) == (DecodeError, DecodeError)
    assert "out of memory, even with one decode alone" in str(too_greedy)
    assert reason in str(crashing)
    assert sum(shift["ended"] == "lost" for shift in shifts) <= 3


def test_a_rule_that_hangs_or_raises_fails_alone_with_a_traceback_and_a_warning_arrives_once(caplog):
    warnings = []

    async def outcome(pool, rule):
        request = Request([5], Recipe(rule=f"tests.runtime.mishaps:{rule}", length=4))
        try:
            return sum([len(chunk) async for chunk in pool.decode([request] * 2)])
        except DecodeError as error:
            return str(error)

    async def scenario(pool):
        first = [await outcome(pool, rule) for rule in ("Raising", "Doubtful")]
        return first + await asyncio.gather(outcome(pool, "Endless"), outcome(pool, "Doubtful"))

    workers = Workers(gpus=0, max=1, timeout_seconds=2)
    with closing(Pool("tiny", "float32", workers, on_warning=warnings.append)) as pool:
        raising, before, endless, beside = asyncio.run(asyncio.wait_for(scenario(pool), 300))
        assert [worker["ended"] for worker in pool.usage().workers] == ["lost", None]
    assert (raising, before, beside) == ("ZeroDivisionError: boom", 2, 2)
    assert "Endless' did not finish a step in 2 s" in endless
    assert warnings == ["this rule has doubts"]
    assert 'raise ZeroDivisionError("boom")' in caplog.text
    assert 'mishaps.py", line' in caplog.text.split("Failure of kind timeout")[1]


def test_a_fit_outlives_a_worker_that_collects_and_the_one_that_fits(tmp_path):
    token, setting = tmp_path / "first.npy", {"prompts": [], "length": 16, "block": 16, "seed": 0}

    async def scenario(pool):
        await pool.describe()
        await until(lambda: len(pool.actors) == 2)
        return await pool.fit(mishaps.Sabotaged(token=str(token)), setting, lambda *_: None)

    assert with_pool(scenario, max=2).tensors["seeds"].tolist() == list(range(200))
    assert np.load(token).tolist() == [*range(200), True]


def test_a_request_that_this_machine_cannot_meet_is_refused_at_once():
    with pytest.raises(UserError, match="1 of them with 64 H100 GPUs each need more than this machine has"):
        Pool("tiny", "auto", Workers(gpus=64, accelerator="H100"))


@pytest.mark.usefixtures("on_a_cluster")
def test_a_request_that_no_node_meets_and_no_autoscaler_answers_says_so(monkeypatch):
    monkeypatch.setattr(capacity, "_SHORT_WAIT_S", 0.5)
    began = time.monotonic()
    with pytest.raises(UserError, match=r"no node of the cluster has 64 GPUs .* no autoscaler began"):
        with_pool(lambda pool: pool.describe(), gpus=64)
    assert time.monotonic() - began < 60

"""The life of workers, with stand-ins for Ray's actors and nodes."""

import asyncio
from itertools import count
from types import SimpleNamespace

import pytest
from ray.exceptions import NodeDiedError

from maskfront.config.workers import Workers
from maskfront.errors import UserError
from maskfront.runtime.backend import WorkerInfo
from maskfront.runtime.pool import Pool
from maskfront.runtime.ray_compat import HEAD_RESOURCE
from maskfront.runtime.workers import group, handle, placement
from maskfront.runtime.workers.group import WorkerGroup
from maskfront.runtime.workers.placement import WorkerResources
from maskfront.runtime.workers.worker import WorkerConfig, WorkerLocation

HEAD = {"NodeID": "head", "Resources": {HEAD_RESOURCE: 1}}
GPU_NODE = {"NodeID": "node", "Resources": {"CPU": 8, "GPU": 4}}


@pytest.fixture(autouse=True)
def without_ray(monkeypatch):
    monkeypatch.setattr(placement, "is_local", lambda: True)
    monkeypatch.setattr(placement, "nodes", lambda: [GPU_NODE])
    monkeypatch.setattr(handle, "kill", lambda actor: None)
    monkeypatch.setattr(group, "_TICK_S", 0.01)


def remote(method):
    return SimpleNamespace(remote=lambda *arguments: asyncio.ensure_future(method(*arguments)))


def make_group(loads, limits, *, answers=lambda number: True, **options):
    """The nth actor takes `loads[n]` seconds to load, or raises it. With None it never starts."""
    numbers, resources = count(), WorkerResources(0, 1)

    def new_actor(config):
        number = next(numbers)

        async def location():
            if loads[number] is None:
                raise NodeDiedError("its node is gone")
            return WorkerLocation("node", number, None)

        async def load(config):
            if isinstance(loads[number], Exception):
                raise loads[number]
            await asyncio.sleep(loads[number])
            return WorkerInfo("model", "a stand-in", "cpu", "float32")

        async def heartbeat(timeout_s, wait):
            await asyncio.sleep(wait * (0.01 if answers(number) else 1000))
            return [], None

        return SimpleNamespace(location=remote(location), load=remote(load), heartbeat=remote(heartbeat))

    config = WorkerConfig("tiny", "cpu", "float32", resources)
    callbacks = dict.fromkeys(("on_change", "on_news", "on_warning"), lambda _: None)
    return WorkerGroup(SimpleNamespace(remote=new_actor), config, resources, limits, **callbacks | options)


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, 30))


def test_loading_is_not_idling():
    workers = make_group([0, 0.5], Workers(max=2, idle_seconds=0.1))

    async def scenario():
        await workers.wait_for(lambda: workers.ready if workers.peak == 2 else [])
        await workers.wait_for(lambda: [worker for worker in workers.history if worker.ended])

    run(scenario())
    assert [(one.usage["loads"], one.ended) for one in workers.history] == [(1, None), (1, "idle")]


def test_a_worker_that_stops_answering_is_replaced(monkeypatch):
    monkeypatch.setattr(group, "_HEARTBEAT_GRACE_S", 0)
    workers = make_group([0, 0], Workers(timeout_seconds=0.3), answers=lambda number: number > 0)
    run(workers.wait_for(lambda: workers.history[1:]))
    frozen = workers.history[0]
    assert (frozen.ended, frozen.timeout.message) == ("lost", "it did not answer for 0.3 s")


def test_a_server_keeps_trying_to_load_once_it_has_started(monkeypatch):
    monkeypatch.setattr(group, "RETRY_S", 0)
    warnings, loads = [], [0, *[UserError("the disk is gone.")] * 4, 0]
    workers = make_group(loads, Workers(max=1), persistent=True, on_warning=warnings.append)

    async def scenario():
        workers.replace(await workers.wait_for(lambda: workers.ready), "CUDA error")
        return await workers.wait_for(lambda: workers.ready)

    assert run(scenario()).location.pid == 5
    assert sum("the disk is gone" in text for text in warnings) == 4


def test_workers_that_ray_places_on_a_lost_node_are_no_failed_loads():
    workers = make_group([NodeDiedError("killed while loading"), *[None] * 6, 0], Workers(max=1))
    assert run(workers.wait_for(lambda: workers.ready)).location.pid == 7


@pytest.mark.parametrize("loads", [[None] * 3, [NodeDiedError("too large")] * 3])
def test_workers_that_never_start_or_always_die_loading_end_the_sweep(loads):
    workers = make_group(loads, Workers(max=1))
    with pytest.raises(UserError, match="no worker could load the model"):
        run(workers.wait_for(lambda: workers.ready))


def test_a_server_that_cannot_load_at_first_does_not_start():
    workers = make_group([UserError("no such model.")], Workers(max=1), persistent=True)
    with pytest.raises(UserError, match="no such model"):
        run(workers.wait_for(lambda: workers.ready))


def test_a_closed_group_starts_no_more_workers():
    workers = make_group([0, 0], Workers())

    async def scenario():
        await workers.wait_for(lambda: workers.ready)
        workers.close()
        await asyncio.sleep(0.1)

    run(scenario())
    assert [worker.ended for worker in workers.history] == ["finished"]


@pytest.mark.parametrize(
    ("nodes", "given", "most", "is_warned"),
    [([HEAD], None, 1, True), ([HEAD], 8, 8, False), ([HEAD, GPU_NODE], None, 4, False)],
)
def test_a_cluster_that_scales_from_zero_needs_a_maximum(monkeypatch, nodes, given, most, is_warned):
    monkeypatch.setattr(placement, "is_local", lambda: False)
    monkeypatch.setattr(placement, "nodes", lambda: nodes)
    news = []  # Not warnings, which stay in the folder after `workers.max` has been set.
    assert Pool("tiny", "auto", Workers(max=given), on_news=news.append).max_workers == most
    assert sum("`workers.max` is not set" in text for text in news) == is_warned

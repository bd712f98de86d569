"""Which decode, if any, is blamed for an engine that makes no progress."""

import threading
import time
from itertools import count

import pytest

from maskfront.engine.engine import Engine
from maskfront.engine.request import Request
from maskfront.engine.watchdog import Watchdog
from maskfront.methods import Look, Move, Recipe, Rule
from tests.models import backbone

is_stuck, is_released = threading.Event(), threading.Event()


def block():
    is_stuck.set()
    is_released.wait()


class Blocked(Rule):
    def step(self, canvas, seen):
        block()
        return Move(canvas.masked)


class AlwaysLooking(Rule):
    def step(self, canvas, seen):
        while not is_released.is_set():
            is_stuck.set()
            yield Look(canvas.masked)
        return Move(canvas.masked)


@pytest.fixture
def watch():
    """Start decodes on a thread, and return a watchdog whose clock gains `gap` seconds at each sample."""
    threads = []

    def start(engine, rules, gap=5):
        requests = [Request([5], Recipe(rule=rule, length=4)) for rule in rules]
        threads.append(threading.Thread(target=lambda: list(engine.decode(requests))))
        threads[0].start()
        assert is_stuck.wait(60)
        return Watchdog(engine, threads[0], count(0, gap).__next__)

    is_stuck.clear()
    is_released.clear()
    yield start
    is_released.set()
    threads[0].join()


@pytest.mark.parametrize(("gap", "samples"), [(5, 6), (3600, 4)], ids=["running", "suspended"])
def test_the_rule_that_does_not_return_is_blamed_and_not_its_neighbours(watch, gap, samples):
    watchdog = watch(Engine(backbone("tiny")), ["quota", Blocked(), "quota"], gap)
    *early, (job, stack) = [watchdog.sample(timeout_s=20) for _ in range(samples)]
    assert (any(early), type(job.request.recipe.rule)) == (False, Blocked)
    assert "is_released.wait()" in stack


def test_a_rule_that_asks_for_passes_without_end_is_blamed(watch):
    watchdog = watch(Engine(backbone("tiny"), memo_bytes=1 << 20), [AlwaysLooking()], gap=0.001)
    deadline = time.monotonic() + 60
    while not watchdog.sample(timeout_s=0.01):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_slow_pass_is_not_held_against_the_rule(watch, monkeypatch):
    engine = Engine(backbone("tiny"))
    run = engine.backbone.run
    monkeypatch.setattr(engine.backbone, "run", lambda feeds: block() or run(feeds))
    watchdog = watch(engine, ["quota"])
    assert not any(watchdog.sample(timeout_s=20) for _ in range(100))

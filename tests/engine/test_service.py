import threading

import pytest

from maskfront.engine.engine import Engine
from maskfront.engine.request import DecodeError
from maskfront.engine.service import EngineService
from tests.models import backbone, decode, request

PROMPT = [2, 4, 9, 10, 11, 3]


def test_a_cancelled_decode_stops_at_once_and_disturbs_no_other():
    service = EngineService(Engine(backbone("tiny"), memory_bytes=1))  # So that only one runs at a time.
    steps, begun, cancelled = [], threading.Event(), threading.Event()

    def on_step(now):
        steps.append(now.steps)
        begun.set()
        cancelled.wait(60)

    running, waiting = (service.submit(request(PROMPT, "quota"), on_step) for _ in range(2))
    other = service.submit(request(PROMPT, "quota"))
    assert begun.wait(60)
    assert running.cancel()
    assert waiting.cancel()
    cancelled.set()
    assert other.result(60).ids == decode("tiny", PROMPT, "quota").ids
    assert (steps, service.engine.load, service.engine.passes_run) == ([1], 0, 1 + 16)


def test_what_a_watcher_raises_ends_its_own_decode():
    service = EngineService(Engine(backbone("tiny")))
    watched = service.submit(request(PROMPT, "quota"), lambda now: 1 / (3 - now.steps))
    other = service.submit(request(PROMPT, "quota"))
    assert isinstance(watched.exception(60), ZeroDivisionError)
    assert other.result(60).steps == 16
    assert service.engine.passes_run == 3 + 16


@pytest.mark.parametrize("ending", [SystemExit, KeyboardInterrupt])
def test_the_engine_outlives_what_would_end_its_thread(ending):
    def end(_):
        raise ending

    service = EngineService(Engine(backbone("tiny")))
    for future in (service.submit(request(PROMPT, "quota"), end), service.alone(end)):
        assert isinstance(future.exception(60), DecodeError)
    assert service.submit(request(PROMPT, "quota")).result(60).steps == 16

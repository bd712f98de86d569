"""Traffic, against a clock on which a call of the model takes a known time."""

from types import SimpleNamespace

import numpy as np
import pytest

from maskfront.engine import traffic
from maskfront.engine.engine import Engine
from maskfront.engine.traffic import Traffic, run_traffic
from tests.models import backbone, request

REQUESTS = [request([5, 6], "quota", length=4, block=1)]


@pytest.fixture
def timed(monkeypatch):
    """A call takes 10 ms, and 1 ms for each sequence. A request makes four."""
    net, clock = backbone("llada"), SimpleNamespace(now=0.0)
    run = net.run

    def priced(feeds):
        clock.now += 0.01 + 0.001 * len(feeds)
        return run(feeds)

    def measure(**settings):
        engine = Engine(net)
        found = run_traffic(engine, REQUESTS, Traffic(**settings))
        assert not engine.busy
        return found

    monkeypatch.setattr(net, "run", priced)
    monkeypatch.setattr(traffic, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    return measure


@pytest.mark.parametrize("clients", [1, 8])
def test_each_client_waits_for_the_whole_batch(timed, clients):
    found, call_s = timed(requests=16, clients=clients), 0.01 + 0.001 * clients
    assert found.seconds == pytest.approx([4 * call_s] * 16)
    assert found.first_token_s == pytest.approx([call_s] * 16)
    assert found.requests_per_s == pytest.approx(clients / (4 * call_s))
    assert found.answer_tokens == 16 * 4


def test_the_server_adds_its_overhead_and_caps_the_throughput(timed):
    assert timed(requests=8, overhead_s=0.02).seconds == pytest.approx([0.064] * 8)
    assert timed(requests=16, clients=8, overhead_s=0.1).requests_per_s == pytest.approx(1 / 0.075, rel=0.02)


def test_latency_grows_with_the_rate_which_is_held(timed):
    rare, frequent = (timed(requests=60, rate=rate) for rate in (0.001, 100))
    assert rare.seconds == pytest.approx([0.044] * 60)
    assert np.mean(frequent.seconds) > 0.06
    assert (rare.requests_per_s, frequent.requests_per_s) == pytest.approx((0.001, 100), rel=0.1)

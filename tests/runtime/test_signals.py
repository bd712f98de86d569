import signal

import pytest

from maskfront.runtime.signals import handling_stop_signals


@pytest.mark.parametrize(("hangup", "heard"), [(signal.SIG_IGN, []), (lambda *_: None, [signal.SIGHUP])])
def test_a_server_under_nohup_outlives_its_terminal(hangup, heard):
    before, received = signal.signal(signal.SIGHUP, hangup), []
    try:
        with handling_stop_signals(lambda number, frame: received.append(number)):
            signal.raise_signal(signal.SIGHUP)
            signal.raise_signal(signal.SIGTERM)
        assert (received, signal.getsignal(signal.SIGHUP)) == ([*heard, signal.SIGTERM], hangup)
    finally:
        signal.signal(signal.SIGHUP, before)

"""How an actor's errors and warnings are sorted, carried and logged."""

import logging
import pickle
import warnings

import pytest
import torch

from maskfront.runtime.workers.failures import Failure, WarningBuffer


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (MemoryError(), "out_of_memory"),
        (torch.OutOfMemoryError("no room"), "out_of_memory"),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED"), "out_of_memory"),
        (torch.AcceleratorError("an illegal memory access"), "device"),
        (RuntimeError("CUDA error: CUBLAS_STATUS_EXECUTION_FAILED"), "device"),
        (ValueError("CUDA error: out of memory"), "recipe"),
        (type("MyMemoryError", (Exception,), {})(), "recipe"),
    ],
    ids=repr,
)
def test_the_kind_follows_the_type_of_the_error(error, kind):
    assert pickle.loads(pickle.dumps(Failure.of(error))).kind == kind


def test_a_traceback_goes_to_the_log_and_never_to_the_terminal(monkeypatch, capsys, tmp_path):
    with pytest.raises(ZeroDivisionError) as raised:
        divmod(1, 0)
    failure, ours = Failure.of(raised.value), logging.getLogger("maskfront")
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    failure.log("a worker")
    assert capsys.readouterr() == ("", "")

    monkeypatch.setattr(ours, "handlers", [logging.FileHandler(tmp_path / "log")])
    failure.log("a worker")
    ours.handlers[0].close()
    assert "divmod(1, 0)" in (tmp_path / "log").read_text()


def test_a_line_that_keeps_warning_is_cut_short_and_deprecations_are_dropped():
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        buffer = WarningBuffer()
        warnings.warn("a library will change", FutureWarning, stacklevel=1)
        for step in range(100):
            warnings.warn(f"step {step}", stacklevel=1)
    assert (buffer.take(), buffer.take()) == ([f"step {step}" for step in range(5)], [])

"""Fitting within the memory that a GPU has left. The free memory is made up; nothing runs on a GPU."""

from dataclasses import replace
from itertools import count

import pytest
import torch

from maskfront.errors import UserError
from maskfront.fitting import Workbench
from maskfront_workloads.steering import SteeringFitter, training
from maskfront_workloads.steering.sizes import Sizes, first_that_fits, usual_sizes
from tests.steering.test_fit import bench, direction  # noqa: F401

GIB = 2**30
LLADA_WIDTH, LLADA_BYTES = 4096, 16_031_162_368


@pytest.mark.parametrize(("card", "dict_size"), [(80, 65536), (22, 32768), (19.5, 16384)])
def test_llada_gets_the_largest_usual_dictionary_that_fits_the_card(card, dict_size):
    free = 0.9 * (card * GIB - LLADA_BYTES)
    sizes = first_that_fits(usual_sizes(LLADA_WIDTH, None, None, on_cpu=False), LLADA_WIDTH, free)
    assert sizes == Sizes(dict_size, 4096)


def test_sizes_that_do_not_fit_are_refused_before_anything_is_collected(bench, monkeypatch):  # noqa: F811
    monkeypatch.setattr(Workbench, "free_memory", lambda self: GIB)
    with pytest.raises(
        UserError, match=r"`dict_size` 200000 and `batch_size` 1024 needs 2\.2 GiB.* 1\.0 GiB"
    ):
        SteeringFitter(dict_size=200_000).fit(replace(bench, residuals=None))


def test_a_smaller_fit_says_so_and_resumes_at_its_own_sizes(bench, monkeypatch, tmp_path):  # noqa: F811
    choices = [Sizes(192, 64), Sizes(96, 64)]
    monkeypatch.setattr(SteeringFitter, "_choices", lambda self, bench: choices)
    monkeypatch.setattr(Workbench, "free_memory", lambda self: choices[1].peak_bytes(96))
    fitter, resumable = SteeringFitter(steps=3, samples=1, tokens=1), replace(bench, checkpoints=tmp_path)
    part = fitter.fit(resumable)
    assert len(part.tensors["autoencoder.columns"]) == 96
    assert "`dict_size` 96 and `batch_size` 64" in fitter.findings(part)[-1]
    monkeypatch.setattr(Workbench, "free_memory", lambda self: GIB)
    assert fitter.fit(resumable).digest == part.digest


def test_a_large_state_is_saved_rarely_and_at_the_end_without_adams(bench, monkeypatch, tmp_path):  # noqa: F811
    """A step takes a minute, and the disk is so slow that this state counts as an 8B model's."""
    saved, clock = [], count(0, 60)
    monkeypatch.setattr(training, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    monkeypatch.setattr(training, "_SAVED_BYTES_A_SECOND", training._SAVED_BYTES_A_SECOND * 96**2 / 2**28)
    monkeypatch.setattr(
        torch, "save", lambda state, file: saved.append((state["done"], "optimizer" in state))
    )
    SteeringFitter(dict_size=96, batch_size=8, steps=25, samples=1, tokens=1).fit(
        replace(bench, scratch=tmp_path)
    )
    assert saved == [(11, True), (22, True), (25, False)]

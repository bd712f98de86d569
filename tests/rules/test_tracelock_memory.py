"""TRACELOCK's training within the memory that a GPU has left. The free memory is made up."""

import numpy as np
import pytest
import torch

from maskfront.errors import UserError
from maskfront.fitting import Workbench
from maskfront_workloads.rules.tracelock import TraceLockFitter
from maskfront_workloads.rules.tracelock.network import Controller
from maskfront_workloads.rules.tracelock.training import training_bytes
from tests.models import backbone
from tests.rules.test_tracelock_fit import QUICK, workbench


def test_a_batch_that_does_not_fit_runs_in_pieces_to_the_same_controller(tmp_path, monkeypatch):
    fitter, sizes = TraceLockFitter(**QUICK, dropout=0, tau_penalty=0.5), []
    whole = fitter.fit(workbench(backbone("llada"), tmp_path / "whole"))
    forward = Controller.forward
    monkeypatch.setattr(Controller, "forward", lambda self, *x: sizes.append(len(x[0])) or forward(self, *x))
    monkeypatch.setattr(Workbench, "free_memory", lambda self: 3 * training_bytes(whole.config["shape"], 13))
    in_pieces = fitter.fit(workbench(backbone("llada"), tmp_path / "pieces"))
    assert max(sizes) < QUICK["batch_size"]
    assert in_pieces.metrics == pytest.approx(whole.metrics, rel=1e-4)
    name = "controller.input.weight"
    np.testing.assert_allclose(in_pieces.tensors[name], whole.tensors[name], atol=1e-5)
    monkeypatch.setattr(Workbench, "free_memory", lambda self: 1000)
    with pytest.raises(UserError, match="training on one trace"):
        fitter.fit(workbench(backbone("llada"), tmp_path / "none"))


def test_the_estimate_bounds_what_the_papers_controller_keeps_for_its_backward_pass():
    controller, kept = Controller(833, 384, 5, 8, 768, dropout=0.1), {}

    def note(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        controller(torch.zeros(1, 300, 833), torch.arange(300)[None], torch.zeros(1, 300, dtype=torch.bool))
    for parameter in controller.parameters():
        kept.pop(parameter.untyped_storage().data_ptr(), None)
    assert 0.5 < sum(kept.values()) / training_bytes(controller.shape, 300) < 1

"""Choosing a device, and saying why a GPU cannot be used."""

import pytest
import torch

from maskfront.backbones import device
from maskfront.backbones.device import pick_device, pick_dtype
from maskfront.errors import UserError

TOO_OLD = (
    "The NVIDIA driver on your system is too old (found version 12040). Please update your GPU driver by "
    "downloading and installing a new version."
)
NO_DRIVER = "Found no NVIDIA driver on your system. Please check that you have an NVIDIA GPU."


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Stands in for a machine on which CUDA does not start, and torch gives this reason."""

    def set_up(reason, *, has_gpu, built_for="13.0"):
        def init():
            raise RuntimeError(reason)

        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
        monkeypatch.setattr(torch.cuda, "init", init)
        monkeypatch.setattr(torch.version, "cuda", built_for)
        monkeypatch.setattr(device, "_NVIDIA_CONTROL", tmp_path if has_gpu else tmp_path / "absent")

    return set_up


@pytest.mark.parametrize("name", ["auto", "cuda", "cuda:0"])
def test_an_old_driver_is_named_with_the_wheel_that_suits_it(machine, monkeypatch, name):
    machine(TOO_OLD, has_gpu=True)
    with pytest.raises(UserError, match=r"too old \(found version 12040\)\. .*\+cu126.*--device cpu"):
        pick_device(name)
    assert pick_device("cpu").type == "cpu"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert pick_device("auto").type == "cpu"


@pytest.mark.filterwarnings("error")
def test_a_machine_without_a_gpu_uses_its_processor_in_silence(machine):
    machine(NO_DRIVER, has_gpu=False)
    assert pick_device("auto").type == "cpu"
    with pytest.raises(UserError, match="Found no NVIDIA driver"):
        pick_device("cuda")


def test_a_gpu_is_never_left_unused_in_silence(machine):
    machine("CUDA unknown error", has_gpu=True)
    with pytest.raises(UserError, match=r"CUDA unknown error.*nvidia-smi"):
        pick_device("auto")
    machine("", has_gpu=True, built_for=None)
    with pytest.warns(UserWarning, match="built without CUDA"):
        assert pick_device("auto").type == "cpu"


def test_unknown_devices_and_dtypes_are_refused():
    with pytest.raises(UserError, match="no device 'cuda:99'"):
        pick_device("cuda:99")
    with pytest.raises(UserError, match="Did you mean 'bfloat16'"):
        pick_dtype(torch.device("cpu"), "bfloat")

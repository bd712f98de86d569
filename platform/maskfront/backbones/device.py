"""Picks the device and the number format, and names the hardware for the record."""

import os
import platform
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import torch

from maskfront.backbones.info import DTYPES
from maskfront.errors import UserError, suggest

CUDA_PATHS = ("graphs", "kernels", "plain")
_NVIDIA_CONTROL = Path("/dev/nvidiactl")
"""Linux has this file wherever an NVIDIA driver is loaded."""


def pick_device(name: str = "auto") -> torch.device:
    with warnings.catch_warnings(action="ignore"):  # Its reason is given below, with the mend.
        has_cuda = torch.cuda.is_available()
    if not has_cuda and name.partition(":")[0] in ("auto", "cuda"):
        _explain_missing_cuda(name)
    present = {"cuda": has_cuda, "mps": torch.backends.mps.is_available(), "cpu": True}
    kinds = [kind for kind, is_present in present.items() if is_present]
    kind, _, index = (kinds[0] if name == "auto" else name).partition(":")
    count = torch.cuda.device_count() if kind == "cuda" else 1
    if kind not in kinds or (index and not (index.isdigit() and int(index) < count)):
        raise UserError(f"this machine has no device '{name}'. Choose from: auto, {', '.join(kinds)}.")
    return torch.device(kind, int(index)) if index else torch.device(kind)


def _explain_missing_cuda(name: str) -> None:
    """Refuse to go on where there is an NVIDIA GPU that torch cannot use. A torch for the CPU only warns."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return
    version = torch.__version__.partition("+")[0]
    if not torch.version.cuda:
        if _NVIDIA_CONTROL.exists():
            warnings.warn(
                f"this machine has an NVIDIA GPU, but torch {torch.__version__} was built without CUDA and "
                "cannot use it. Install a CUDA wheel of torch, or choose the device 'cpu'.",
                stacklevel=3,
            )
        return
    try:
        torch.cuda.init()
    except RuntimeError as error:
        reason = " ".join(str(error).split()).partition(" Please ")[0].rstrip(".")
        if "too old" in reason:
            mend = (
                f"Update the driver, or install a wheel for the CUDA version that `nvidia-smi` shows. For "
                f"CUDA 12 that is torch=={version}+cu126, from PyTorch's own index."
            )
        elif _NVIDIA_CONTROL.exists() or name != "auto":
            mend = "Check that `nvidia-smi` shows the GPU."
        else:
            return
        raise UserError(
            f"torch {version} for CUDA {torch.version.cuda} has no device '{name.replace('auto', 'cuda')}': "
            f"{reason}. {mend} To run on the CPU, give --device cpu, or set `workers.gpus` to 0."
        ) from error


def pick_devices(names: str = "auto") -> list[torch.device]:
    """One device, or several of one kind with commas between them."""
    devices = [pick_device(name.strip()) for name in names.split(",")]
    if len({device.type for device in devices}) > 1:
        raise UserError(f"the devices '{names}' are of different kinds. Give some such as cuda:0,cuda:1.")
    return devices


def pick_dtype(device: torch.device, name: str = "auto") -> torch.dtype:
    if name not in DTYPES:
        raise UserError(f"unknown dtype '{name}'. {suggest(name, DTYPES)}")
    if name == "auto":
        return torch.bfloat16 if _computes_bf16(device) else torch.float32
    return getattr(torch, name)


def pick_cuda_path(name: str | None = None) -> str:
    """How much of the fast path to use where it applies."""
    origin, name = (
        "cuda_path" if name else "MASKFRONT_CUDA_PATH",
        name or os.environ.get("MASKFRONT_CUDA_PATH"),
    )
    if name and name not in CUDA_PATHS:
        raise UserError(f"{origin} is '{name}', which is unknown. {suggest(name, CUDA_PATHS)}")
    return name or "plain"


@cache
def is_emulated(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether this is a processor without instructions for matrix products in this number format."""
    if device.type != "cpu" or dtype.itemsize > 2:
        return False
    if dtype == torch.bfloat16:
        return not _computes_bf16(device)
    return platform.machine().lower() in ("x86_64", "amd64") and "_fp16" not in _cpu_fact("flags")


def _computes_bf16(device: torch.device) -> bool:
    """In hardware, that is. Emulated bf16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type == "mps":
        return torch.backends.mps.is_macos_or_newer(14, 0)
    return bool({"avx512_bf16", "amx_bf16", "bf16"} & set(_cpu_fact("flags", "Features").split()))


def free_bytes(device: str | torch.device) -> int | None:
    """What a GPU has left, counting the blocks that torch holds unused. None for any other device."""
    if torch.device(device).type != "cuda":
        return None
    free, _ = torch.cuda.mem_get_info(device)
    return free + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def to_device(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """A blocking copy would make the host wait for all the work that CUDA has queued."""
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")


def hardware_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    processor = _cpu_fact("model name") or platform.processor() or platform.machine()
    threads = torch.get_num_threads()
    return f"{processor}, " + ("MPS" if device.type == "mps" else f"{threads} thread{'s' * (threads > 1)}")


def _cpu_fact(*keys: str) -> str:
    path = Path("/proc/cpuinfo")
    facts = (line.partition(":") for line in (path.read_text().splitlines() if path.exists() else ()))
    return next((value.strip() for key, _, value in facts if key.strip() in keys), "")

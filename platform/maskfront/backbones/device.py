"""Picks the device and the number format, and names the hardware for the record."""

import os
import platform
from functools import cache
from pathlib import Path

import numpy as np
import torch

from maskfront.backbones.info import DTYPES
from maskfront.errors import UserError, suggest

CUDA_PATHS = ("graphs", "kernels", "plain")


def pick_device(name: str = "auto") -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    kinds = [kind for kind, is_present in present.items() if is_present]
    kind, _, index = (kinds[0] if name == "auto" else name).partition(":")
    count = torch.cuda.device_count() if kind == "cuda" else 1
    if kind not in kinds or (index and not (index.isdigit() and int(index) < count)):
        raise UserError(f"this machine has no device '{name}'. Choose from: auto, {', '.join(kinds)}.")
    return torch.device(kind, int(index)) if index else torch.device(kind)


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

"""The `workers` section of a spec. It loads without Ray."""

from typing import Self

import pydantic

from maskfront.config.settings import SettingError, Settings


class Workers(Settings):
    min: int = pydantic.Field(1, ge=0)
    """Kept even while they are idle."""
    max: int | None = pydantic.Field(None, ge=1)
    """By default as many as the GPUs that are up at the start can hold, or else one."""
    gpus: float | None = pydantic.Field(None, ge=0)
    """For each worker. By default 1, unless the cluster has CPUs and no GPU. 0 keeps the model on the CPU."""
    accelerator: str | None = pydantic.Field(None, pattern=r"^\w[\w.+-]*$")
    """Ray's name for a kind of GPU, such as `H100` or `A10G`."""
    memory_mb: int | None = pydantic.Field(None, ge=1)
    """For a worker's batches. By default 70% of its share of the free GPU memory, or from 512 on a CPU."""
    memo_mb: int = pydantic.Field(512, ge=0)
    """Host memory for a worker's pass memo. 0 turns it off."""
    idle_seconds: float = pydantic.Field(60, gt=0)
    """How long a worker may have nothing to do before it is let go."""
    wait_minutes: float | None = pydantic.Field(None, gt=0)
    """How long to wait without any worker. By default 30, or 0.5 if there is no sign that one can come."""
    timeout_seconds: float = pydantic.Field(900, gt=0)
    """How long a rule may spend on one step, or a scorer on one output, before its trial fails."""

    @pydantic.model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.max is not None and self.max < self.min:
            raise SettingError(f"max ({self.max}) is below min ({self.min}). Raise it.", "max")
        if self.gpus and (self.gpus < 0.01 or (self.gpus > 1 and self.gpus % 1)):
            raise SettingError(
                f"a worker cannot have {self.gpus:g} GPUs. Give from 0.01 to 1, or a whole number.",
                "gpus",
            )
        if self.accelerator and self.gpus == 0:
            raise SettingError("it names a GPU, but `gpus` is 0. Remove one of the two.", "accelerator")
        return self

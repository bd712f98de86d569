"""The `workers` section of a spec. It loads without Ray."""

from typing import Self

import pydantic

from maskfront.settings import SettingError, Settings


class Workers(Settings):
    min: int = pydantic.Field(1, ge=1)
    max: int | None = pydantic.Field(None, ge=1)
    """By default one for each GPU, or one in all without a GPU."""
    gpus: float | None = pydantic.Field(None, ge=0, le=1)
    """For each worker. By default 1 if the cluster has any. 0 keeps the model on the CPU."""
    memory_mb: int | None = pydantic.Field(None, ge=1)
    """For a worker's batches. By default 70% of the free GPU memory, or 512 on a CPU."""
    memo_mb: int = pydantic.Field(512, ge=0)
    """Host memory for a worker's pass memo. 0 turns it off."""

    @pydantic.model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.max is not None and self.max < self.min:
            raise SettingError(f"max ({self.max}) is below min ({self.min}). Raise it.", "max")
        return self

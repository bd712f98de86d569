"""How a server is set up: the flags of `maskfront serve`, and the `args` of a config for `serve deploy`."""

from typing import Self

import pydantic

from maskfront.backbones.info import DType
from maskfront.config.settings import NearbyPath, SettingError, Settings


class Options(Settings):
    model_config = pydantic.ConfigDict(defer_build=False)

    name: str = pydantic.Field(min_length=1)
    """A published name, or a sweep's folder."""
    allow_unconfirmed: bool = False
    """For a folder. A published version has the points that it was published with."""
    apply_prompt: bool = False
    """Likewise for a folder."""
    model: NearbyPath | None = None
    dtype: DType | None = None

    workers: int = pydantic.Field(1, ge=1)
    """For each replica."""
    gpus: float | None = pydantic.Field(None, ge=0)
    cpus: int | None = pydantic.Field(None, ge=1)

    api_key: pydantic.SecretStr | None = None
    """By default `MASKFRONT_API_KEY`, as the replica sees it."""
    allow_no_key: bool = False
    local_only: bool = False
    """It listens on loopback. Without a key, it then answers only to loopback's names."""

    max_body_bytes: int = pydantic.Field(1 << 20, ge=1)
    max_prompt_tokens: int | None = pydantic.Field(None, ge=1)
    max_tokens: int = pydantic.Field(32768, ge=1)
    max_choices: int = pydantic.Field(64, ge=1)
    """Prompts times `n`, in one request."""
    max_queue: int = pydantic.Field(256, ge=1)
    """Decodes that are running or waiting, in one replica."""
    timeout_s: float = pydantic.Field(600, gt=0)
    reload_wait_s: float = pydantic.Field(10, ge=0)
    """How long a decode waits for an actor, when all have died."""
    poll_s: float = pydantic.Field(2, gt=0)
    """How often the aliases are read."""

    @pydantic.model_validator(mode="after")
    def _has_gpus_that_ray_can_give(self) -> Self:
        if self.gpus and (self.gpus < 0.01 or (self.gpus > 1 and self.gpus % 1)):
            raise SettingError("give from 0.01 to 1, or a whole number.", "gpus")
        return self

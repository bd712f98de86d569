"""What a method learns for one backbone, stored as safetensors with a format version."""

import hashlib
import json
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from maskfront.backbones.info import BackboneInfo
from maskfront.errors import UserError
from maskfront.storage.atomic import write_atomically

FORMAT = 1
T = TypeVar("T")


@dataclass(eq=False)
class Part:
    kind: str
    """The name of its fitter, as in `maskfront fit KIND`."""
    backbone: str
    """The identity of the backbone that it was fitted for."""
    tensors: Mapping[str, NDArray[Any]]
    config: Mapping[str, Any] = field(default_factory=dict)
    """What is needed to rebuild the network from the tensors, and how it was trained."""
    metrics: Mapping[str, float] = field(default_factory=dict)
    items: Sequence[str] = ()
    """Ids of the items that it was fitted on, so that no sweep holds them out."""
    _built: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(json.dumps([self.kind, self.backbone, self.config], sort_keys=True).encode())
        for name, tensor in sorted(self.tensors.items()):
            digest.update(name.encode() + tensor.tobytes())
        return digest.hexdigest()[:16]

    def built(self, key: Hashable, build: Callable[[], T]) -> T:
        """Build something from the tensors once, such as a module on a device, for all decodes to share."""
        if key not in self._built:
            self._built[key] = build()
        return self._built[key]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_built": {}}

    def save(self, path: Path) -> None:
        facts = {"kind": self.kind, "backbone": self.backbone, "config": self.config, "metrics": self.metrics}
        metadata = {"maskfront": json.dumps({"format": FORMAT, **facts, "items": self.items})}
        tensors = {name: tensor.copy(order="C") for name, tensor in self.tensors.items()}
        write_atomically(path, safetensors.numpy.save(tensors, metadata))

    @classmethod
    def load(cls, path: Path, kind: str, backbone: BackboneInfo) -> Self:
        """Read a part, refusing one of another kind, of a later format or for another backbone."""
        mend = f"Make one with `maskfront fit {kind} --model {backbone.name} --task TASK`."
        part = cls.read(path, kind, mend)
        if part.backbone != backbone.identity:
            raise UserError(
                f"{path} was fitted for the backbone {part.backbone}, not for {backbone.identity}. {mend}"
            )
        return part

    @classmethod
    def read(cls, path: Path, kind: str, mend: str) -> Self:
        """As `load`, for whichever backbone. `mend` ends every error."""
        try:
            with safetensors.safe_open(path, framework="numpy") as file:
                facts = dict(json.loads((file.metadata() or {})["maskfront"]))
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if facts.pop("format") > FORMAT:
                raise UserError(f"{path} was written by a later maskfront. Upgrade to use it.")
            part = cls(tensors=tensors, **facts)
        except FileNotFoundError as error:
            raise UserError(f"there is no file {path}. {mend}") from error
        except (OSError, safetensors.SafetensorError, KeyError, ValueError, TypeError) as error:
            raise UserError(f"{path} is not a fitted part, or is damaged. {mend}") from error
        if part.kind != kind:
            raise UserError(f"{path} is a part for {part.kind}, not for {kind}. {mend}")
        return part

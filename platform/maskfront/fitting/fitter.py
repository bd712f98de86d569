"""A fitter turns decodes of training prompts into a `Part`. Its declaration loads without torch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pydantic

from maskfront import plugins
from maskfront.backbones.info import BackboneInfo
from maskfront.engine.request import Decoded, Request
from maskfront.methods import Part
from maskfront.settings import Settings


@dataclass(frozen=True)
class Workbench:
    """What a fitter has to work with. It runs beside a backbone, on that backbone's device."""

    backbone: BackboneInfo
    device: str
    prompts: Sequence[Sequence[int]]
    """Training prompts, in a random order. None of them is a held-out item."""
    length: int
    """The canvas length that the part is meant for."""
    block: int
    """The widest block that it is meant for."""
    seed: int
    decode: Callable[[Iterable[Request]], Iterator[Decoded]]
    """Decodes on the backbone actors. Results come in order, and only a few are held at a time."""
    scratch: Path
    """An empty folder, removed afterwards."""
    report: Callable[[str, int, int], None] = lambda stage, done, total: None
    """Shows the user a stage's progress."""


class Fitter(Settings):
    """Registered under the entry point group `maskfront.fit`, by the name that rules give in `Needs.part`."""

    prompts: int = pydantic.Field(1000, ge=2, description="The most training prompts to decode.")

    def fit(self, bench: Workbench) -> Part:
        raise NotImplementedError


def fitter_class(kind: str) -> type[Fitter]:
    return plugins.subclass("fit", kind, Fitter)

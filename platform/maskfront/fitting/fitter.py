"""A fitter turns decodes of training prompts into a `Part`. Its declaration loads without torch."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import numpy as np
import pydantic
from numpy.typing import NDArray

from maskfront import plugins
from maskfront.backbones.info import BackboneInfo, Paradigm
from maskfront.config.settings import Settings
from maskfront.engine.request import Decoded, Request
from maskfront.methods import MASKING, Part

Texts = Mapping[str, Mapping[str, Sequence[Sequence[int]]]]
"""Token ids of labelled texts, by attribute and class, each with the backbone's opening frame."""
Residuals = Callable[[Iterable[Sequence[int]], int], Iterator[NDArray[np.float32]]]
_SHARE_OF_FREE = 0.9
"""The rest is for the passes that the same worker runs meanwhile, and for fragments."""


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
    texts: Texts = field(default_factory=dict)
    """For a fitter that `reads_labels`. No judge of the task has seen them."""
    residuals: Residuals | None = None
    """Maps sequences and a layer to the residual stream of each, streamed from the backbone actors."""
    checkpoints: Path | None = None
    """A folder that outlives an interrupted fit, and is the same when the same fit is started again."""

    def free_memory(self) -> int | None:
        """The bytes that a fit may take on a GPU, beside the backbone. None on any other device."""
        from maskfront.backbones.device import free_bytes

        free = free_bytes(self.device)
        return free and int(_SHARE_OF_FREE * free)


class Fitter(Settings):
    """Fits one kind of part. Register it under the entry points `maskfront.fit`, by its `Needs.part` name."""

    prompts: int = pydantic.Field(1000, ge=2, description="The most training prompts to decode.")

    reads_labels: ClassVar[bool] = False
    """Whether it learns from the task's labelled texts. Its prompts then teach it nothing about the task,
    so they may be held-out items."""
    paradigms: ClassVar[tuple[Paradigm, ...]] = MASKING
    """The kinds of model that its part can be fitted for."""
    score_metric: ClassVar[str | None] = None
    """The key in a part's `metrics` by which `maskfront fit` compares it with the one that it replaces."""
    higher_is_better: ClassVar[bool] = True

    def objection(self, backbone: BackboneInfo, texts: Texts) -> str | None:
        """Why it cannot be fitted to this backbone and these texts. Asked before any weight loads."""
        return None

    def mismatch(self, part: Part, texts: Texts) -> str | None:
        """How a stored part differs from what these settings and texts ask for, to follow "it was fitted"."""
        return None

    def loss(self, part: Part, texts: Texts) -> str | None:
        """What a stored part can do that a new fit on these texts could not."""
        return None

    def findings(self, part: Part) -> list[str]:
        """What to tell the user about a finished fit, line by line."""
        return [", ".join(f"{name} {value:.4g}" for name, value in part.metrics.items())]

    def fit(self, bench: Workbench) -> Part:
        raise NotImplementedError


def fitter_class(kind: str) -> type[Fitter]:
    return plugins.subclass("fit", kind, Fitter)

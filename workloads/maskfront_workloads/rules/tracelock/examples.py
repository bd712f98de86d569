"""One step of a trace as a training example, and the file that holds many of them."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from maskfront.fitting import Decoded
from maskfront.methods import Floats

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Example:
    features: NDArray[np.float16]
    """A row for each position of the prompt, then for each generated one. The flags cover only the latter."""
    masked: Flags
    stable: Flags
    """The label: the proposal equals the token that ends up here."""
    ends: Flags
    """The token that ends up here is an end token."""

    @property
    def start(self) -> int:
        return len(self.features) - len(self.masked)

    @property
    def undecided(self) -> Flags:
        """The masks that become text."""
        return self.masked & ~self.ends

    def cropped(self, fraction: float) -> Self:
        """The prompt and this share of what follows, as a window would show it, if that holds a positive."""
        kept = round(fraction * len(self.masked))
        if not (self.undecided & self.stable)[:kept].any():
            return self
        flags = (self.masked[:kept], self.stable[:kept], self.ends[:kept])
        return type(self)(self.features[: self.start + kept], *flags)

    def weights(self, negative_weight: float, rank_decay: float) -> Floats:
        """Of each generated position in the loss. All the end tokens together weigh as much as one word."""
        weights = (self.ends / max(self.ends.sum(), 1)).astype(np.float32)
        places = np.flatnonzero(self.undecided)
        positive_weights = 1 - rank_decay * np.arange(len(places)) / max(len(places) - 1, 1)
        weights[places] = np.where(self.stable[places], positive_weights, negative_weight)
        return weights


def labelled(decoded: Decoded, end_ids: Sequence[int]) -> Iterator[Example]:
    """The kept steps of a decode by `Tracer`, labelled with hindsight. An empty answer gives none."""
    final, trace = np.array(decoded.ids), decoded.trace
    ends = np.isin(final, end_ids)
    if ends[0] or not trace:
        return
    for features, (rows, first, stop), masked, tokens in zip(
        trace["features"], trace["span"], trace["masked"], trace["proposals"], strict=True
    ):
        span = slice(first, stop)
        if stop <= len(final):  # A block that runs past the answer's length lacks labels.
            yield Example(features[-rows:], masked[span], tokens[span] == final[span], ends[span])


class ExampleFile:
    """Examples on disk. Memory holds 24 bytes for each: where it lies, and its two lengths."""

    def __init__(self, path: Path, inputs: int) -> None:
        self._path, self.inputs = path, inputs
        self._index = array("q")

    def __len__(self) -> int:
        return len(self._index) // 3

    def extend(self, examples: Iterable[Example]) -> None:
        with self._path.open("ab") as file:
            for example in examples:
                self._index.extend((file.tell(), len(example.features), len(example.masked)))
                for values in (example.features, example.masked, example.stable, example.ends):
                    file.write(values.tobytes())

    def read(self, numbers: Iterable[int]) -> Iterator[Example]:
        with self._path.open("rb") as file:
            for number in numbers:
                offset, rows, length = self._index[3 * number : 3 * number + 3]
                file.seek(offset)
                features = np.frombuffer(file.read(2 * rows * self.inputs), np.float16).reshape(rows, -1)
                yield Example(features, *np.frombuffer(file.read(3 * length), np.bool_).reshape(3, -1))

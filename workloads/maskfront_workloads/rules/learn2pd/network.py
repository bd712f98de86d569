"""The filter: two square linear layers with a ReLU between them. Decoding runs it in NumPy."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from maskfront.methods import Floats


def initial_weights(block: int, rng: np.random.Generator) -> dict[str, Floats]:
    bound = block**-0.5
    return {
        f"{layer}.{key}": rng.uniform(-bound, bound, shape).astype(np.float32)
        for layer in ("hidden", "output")
        for key, shape in (("weight", (block, block)), ("bias", (block,)))
    }


def trained_block(weights: Mapping[str, NDArray[Any]]) -> int:
    return len(weights["output.bias"])


def logits(weights: Mapping[str, Any], peaks: Any) -> Any:
    """Works on NumPy arrays and on torch tensors alike, so training and decoding share one definition."""
    hidden = (peaks @ weights["hidden.weight"].T + weights["hidden.bias"]).clip(min=0)
    return hidden @ weights["output.weight"].T + weights["output.bias"]


def padded(values: NDArray[Any], block: int) -> Floats:
    """A short block, filled up with zeros."""
    row = np.zeros(block, np.float32)
    row[: len(values)] = values
    return row


def scores(weights: Mapping[str, NDArray[Any]], peaks: Floats) -> NDArray[np.float64]:
    """For each position of a block, the filter's belief that its proposal is final."""
    outputs = logits(weights, padded(peaks, trained_block(weights)))[: len(peaks)]
    return np.exp(-np.logaddexp(0, -outputs, dtype=np.float64))

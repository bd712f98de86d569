"""How large an autoencoder and its batches can be, in the memory that the backbone leaves."""

from dataclasses import dataclass

from maskfront.errors import UserError

_FEATURES_A_WIDTH = (16, 8, 4)
_BATCH_SIZES = (4096, 2048, 1024)
"""Both from the usual size on a GPU to the usual one on a CPU."""


@dataclass(frozen=True)
class Sizes:
    dict_size: int
    batch_size: int

    def peak_bytes(self, width: int) -> int:
        """Of an update, in float32.

        Both matrices are held with a gradient and Adam's two moments, and the encoder's gradient is summed
        from two. A batch holds the scores of all features, their gradient, and a few vectors for each token.
        """
        return 4 * (9 * self.dict_size * width + self.batch_size * (2 * self.dict_size + 8 * width))


def usual_sizes(width: int, dict_size: int | None, batch_size: int | None, *, on_cpu: bool) -> list[Sizes]:
    """What is given, with each default that may go with it. The preferred sizes come first."""
    first = -1 if on_cpu else 0
    dict_sizes = [dict_size] if dict_size else [factor * width for factor in _FEATURES_A_WIDTH[first:]]
    batch_sizes = [batch_size] if batch_size else _BATCH_SIZES[first:]
    return [Sizes(features, tokens) for features in dict_sizes for tokens in batch_sizes]


def first_that_fits(choices: list[Sizes], width: int, free: int | None) -> Sizes:
    for sizes in choices:
        if free is None or sizes.peak_bytes(width) <= free:
            return sizes
    assert free is not None
    least = choices[-1]
    raise UserError(
        f"steering: training with `dict_size` {least.dict_size} and `batch_size` {least.batch_size} needs "
        f"{least.peak_bytes(width) / 2**30:.1f} GiB, and the GPU has {free / 2**30:.1f} GiB beside "
        "the model. Lower them, or use a larger GPU."
    )

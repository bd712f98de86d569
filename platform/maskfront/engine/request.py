"""What the engine is asked for and what it gives back. These travel between processes, without torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from maskfront.methods import Part, Recipe


class DecodeError(RuntimeError):
    """One decode went wrong: its rule broke the contract, or the model gave NaN. The others go on."""


@dataclass(frozen=True)
class Request:
    prompt_ids: Sequence[int]
    recipe: Recipe
    seed: Sequence[int] = (0,)
    """Of this item alone. The same seed gives the same sample in any batch."""
    part: Part | None = None
    memo: bool = True
    """Whether the engine's memo, if it has one, may serve this request."""
    steering_part: Part | None = None
    share_prefix: bool = True
    """On a block model, whether its prompt's keys and values may be shared with other requests."""
    drops_guesses: bool = False
    """Whether `speculate` makes fewer guesses as the batch fills, as it does in a server."""


@dataclass
class Work:
    """What a decode would cost alone. A pass that the memo served counts in full, as does a shared prefix."""

    steps: int = 0
    passes: int = 0
    rows: int = 0
    """Tokens fed, summed over passes. A cache lowers it."""
    pairs: int = 0
    """Query-key pairs attended."""
    watched_pairs: int = 0
    """Those whose attention weights were read, once for each layer."""
    reads: int = 0
    head_rows: int = 0
    signal_rows: int = 0
    """Head rows, once for each reduction beyond the proposal and its confidence."""
    rule_s: float = 0.0
    """Processor time spent in the rule, the guidance and the loop around them."""
    calls: int = 0
    """Calls of the model that the decode waited for, one after another. Release 0.1.0 did not count them."""
    skipped: int = 0
    """Those of `passes` that a guess had already computed. `rows` and `pairs` count every guess."""


@dataclass(frozen=True)
class Decoded:
    ids: list[int]
    """The generated positions. After an early stop, those that were still masked hold the end token."""
    text: str | None
    """Up to the first end token. None if the model has no tokenizer."""
    work: Work
    commit_steps: list[int]
    """For each position, the step that last committed it, or -1."""
    counts: Mapping[str, int] = field(default_factory=dict)
    """How often each of the methods' mechanisms acted."""
    trace: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    @property
    def steps(self) -> int:
        return self.work.steps

    @property
    def passes(self) -> int:
        return self.work.passes

    @property
    def calls(self) -> int:
        return self.work.calls

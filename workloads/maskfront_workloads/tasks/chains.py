"""The chains of arithmetic that `tiny-block` was trained on, drawn afresh and checked line by line."""

from collections.abc import Sequence
from random import Random

import pydantic

from maskfront.backbones.tokenizer import Prompt
from maskfront.tasks import Item, Pools, Score, Scorer, Task
from maskfront_workloads.tiny_block import chains


class WorkingValidator(Scorer):
    def score(self, items: Sequence[Item], outputs: Sequence[str]) -> list[Score]:
        pairs = zip(items, outputs, strict=True)
        return [{"quality": float(chains.is_solved(item.reference["chain"], text))} for item, text in pairs]


class Chains(Task):
    count: int = pydantic.Field(6000, ge=1, le=1_000_000)
    """Chains drawn, of which the repeats are then dropped."""
    shots: int = pydantic.Field(0, ge=0, le=chains.MAX_SHOTS)
    """Worked examples before each chain. They are the same for every item, so prompts share a prefix."""

    @property
    def length(self) -> int:
        return chains.CANVAS

    def load(self, *, chat: bool, seed: int) -> Pools:
        chain_rng, shot_rng = Random(f"chains {seed}"), Random(f"shots {seed}")
        shots = dict(chains.draw(shot_rng) for _ in range(self.shots))
        drawn = dict(chains.draw(chain_rng) for _ in range(self.count))
        return Pools(
            [
                Item(_prompt(chain, shots), {"chain": chain, "working": working})
                for chain, working in drawn.items()
                if chain not in shots
            ]
        )

    def scorer(self) -> Scorer:
        return WorkingValidator()

    def ideal_output(self, item: Item) -> str:
        return item.reference["working"]


def _prompt(chain: str, shots: dict[str, str]) -> Prompt:
    """The chain alone, or a chat in which each shot is an exchange of its own."""
    if not shots:
        return chain
    messages = []
    for question, working in shots.items():
        messages += [{"role": "user", "content": question}, {"role": "assistant", "content": working}]
    return [*messages, {"role": "user", "content": chain}]

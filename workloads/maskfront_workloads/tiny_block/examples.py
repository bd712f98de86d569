"""Training examples for block diffusion (Arriola et al., arXiv:2503.09573).

An example is a clean sequence followed by a noised copy of its answer, at the same positions. One pass thus
trains every block, each on the clean blocks before it.
"""

from random import Random

import numpy as np

from maskfront.backbones.feed import Feed
from maskfront_workloads.tiny.optimisation import Example
from maskfront_workloads.tiny_block import chains
from maskfront_workloads.tiny_block.chains import Role
from maskfront_workloads.tiny_block.vocabulary import ASSISTANT, EOS, MASK, USER, build_tokenizer

_RUNS, _RUN_SIZE = 3, 4
_BLOCKS = (4, 8, 16, 32)
_SHOT_WEIGHTS = (7, 2, 1)
# Guidance needs a model that has seen canvases without their prompt.
_PROMPTLESS = 0.03
# Revoking and editing rules read the logits of visible positions. So some examples have a wrong visible
# token, and every visible position is asked for the right one.
_CORRUPTED, _VISIBLE_WEIGHT = 0.25, 0.1
# Uniform masking seldom leaves what decoding sees: a block of only masks, or one that is filled in but for
# its results from some line on. These shares of the blocks are masked in those two ways.
_ALL_MASKED, _RESULTS_MASKED = 0.25, 0.5
# A threshold leaves the factors of a product until last, so each has this further chance of being masked.
_FACTOR_MASKED = 0.4


class Examples:
    def __init__(self, seed: int) -> None:
        self._chain_rng, self._rng = Random(seed), np.random.default_rng(seed)
        self._vocabulary = build_tokenizer().get_vocab()

    def batch(self) -> list[Example]:
        """Runs of one shape, which keeps the attention calls few."""
        rng, examples = self._chain_rng, []
        for _ in range(_RUNS):
            block = rng.choice(_BLOCKS)
            shots = rng.choices(range(chains.MAX_SHOTS + 1), _SHOT_WEIGHTS)[0]
            line_counts = rng.choices(chains.LINE_COUNTS, k=shots + 1)
            for _ in range(_RUN_SIZE):
                examples.append(self.example([chains.draw(rng, lines) for lines in line_counts], block))
        return examples

    def example(self, turns: list[tuple[str, str]], block: int) -> Example:
        """Each turn is a chain and its working. The last working is noised, and the other turns are shots."""
        chain, working = turns[-1]
        ids = [id_ for turn in turns for id_ in self._turn_ids(*turn)]
        start = len(ids) - len(working) - 1
        stop = -(-(start + chains.CANVAS) // block) * block
        clean = np.array(ids + [EOS] * (stop - len(ids)))
        if self._rng.random() < _PROMPTLESS:
            clean[:start] = MASK
        roles = np.full(stop, Role.GIVEN)
        roles[start : start + len(working)] = chains.roles(chain)
        masked = np.concatenate([self._masked(one) for one in roles.reshape(-1, block)])
        masked[:start] = False
        noisy = clean.copy()
        if self._rng.random() < _CORRUPTED:
            self._corrupt(noisy[start : len(ids)], masked[start : len(ids)])
        noisy[masked] = MASK
        weights = np.where(masked, 1, _VISIBLE_WEIGHT).astype(np.float32)
        weights[:start] = 0
        first = start - start % block
        return Example(paired_feed(clean, noisy[first:], block), clean[first:], weights[first:])

    def _turn_ids(self, chain: str, working: str) -> list[int]:
        """As the chat template lays out a question and its reply."""
        return [USER, *self._ids(chain), ASSISTANT, *self._ids(working), EOS]

    def _ids(self, text: str) -> list[int]:
        return [self._vocabulary[symbol] for symbol in text]

    def _masked(self, roles: np.ndarray) -> np.ndarray:
        """Which positions of one block to mask."""
        rng, size = self._rng, len(roles)
        kind, rate = rng.random(2)
        if kind < _ALL_MASKED:
            return np.ones(size, bool)
        if kind < _ALL_MASKED + _RESULTS_MASKED:
            pending = (roles != Role.GIVEN) & (np.arange(size) >= rng.integers(size))
            masked = pending | (rng.random(size) < rate**3)
        else:
            masked = rng.random(size) < rate
        return masked | ((roles == Role.FACTOR) & (rng.random(size) < _FACTOR_MASKED))

    def _corrupt(self, answer: np.ndarray, masked: np.ndarray) -> None:
        """Overwrite one visible token with a random one of the answer."""
        if not masked.all():
            answer[self._rng.choice(np.flatnonzero(~masked))] = self._rng.choice(answer)


def paired_feed(clean: np.ndarray, noisy: np.ndarray, block: int) -> Feed:
    """A clean sequence of whole blocks, and a noised copy of its last blocks. Only the copy is read.

    A clean block sees the clean blocks up to its own. A noised block sees itself and the earlier clean
    blocks. Nothing read sees the last clean block, so it is left out.
    """
    context = len(clean) - block
    positions = np.concatenate([np.arange(context), np.arange(len(clean) - len(noisy), len(clean))])
    blocks, is_clean = positions // block, np.arange(len(positions)) < context
    own_block = (blocks[:, None] == blocks) & (is_clean[:, None] == is_clean)
    earlier_clean = (blocks[:, None] > blocks) & is_clean
    ids = np.concatenate([clean[:context], noisy])
    return Feed(ids, positions, allowed=own_block | earlier_clean, context_rows=context)

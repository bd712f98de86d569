"""Trains `tiny` with the masked-diffusion loss, on puzzles drawn afresh for every batch."""

from collections.abc import Callable
from pathlib import Path
from random import Random

import numpy as np
import torch

from maskfront.backbones.architectures.table import LLADA
from maskfront.backbones.feed import Feed
from maskfront.backbones.loading.weights import save_transformer
from maskfront_workloads.tiny import puzzles
from maskfront_workloads.tiny.optimisation import Example, new_network, optimise
from maskfront_workloads.tiny.vocabulary import (
    ANSWER,
    BOS,
    CONFIG,
    EOS,
    FIRST_SYMBOL,
    MASK,
    build_tokenizer,
    write_vocabulary,
)

_QUESTIONS, _MASKINGS_EACH = 8, 6
_LENGTH_WEIGHTS = (6, 2, 2)
_PEAK_RATE = 3e-3
# Guidance needs a model that has seen canvases without their prompt.
_PROMPTLESS = 0.04
# Revoking rules read the logits of visible positions, which the masked loss alone never trains. So some
# examples have a wrong visible token, and every visible position is asked for the right one.
_CORRUPTED, _VISIBLE_WEIGHT = 0.15, 0.15


class _Examples:
    def __init__(self, seed: int) -> None:
        self._puzzle_rng, self._rng = Random(seed), np.random.default_rng(seed)
        self._tokenizer = build_tokenizer()

    def batch(self) -> list[Example]:
        """Runs of one puzzle and one size, which keeps the attention calls few."""
        rng, examples = self._puzzle_rng, []
        for kind in list(puzzles.PUZZLES) * (_QUESTIONS // len(puzzles.PUZZLES)):
            length = rng.choices(puzzles.LENGTHS, _LENGTH_WEIGHTS)[0]
            drawn = [puzzles.draw(kind, rng, length)]
            while len(drawn) < _MASKINGS_EACH:
                if len((another := puzzles.draw(kind, rng, length))[0]) == len(drawn[0][0]):
                    drawn.append(another)
            examples += [self._noised(prompt, answer, length) for prompt, answer in drawn]
        return examples

    def _noised(self, prompt: str, answer: str, length: int) -> Example:
        rng = self._rng
        prompt_ids = [BOS, *self._tokenizer.encode(prompt).ids, ANSWER]
        answer_ids = self._tokenizer.encode(answer).ids
        start = len(prompt_ids)
        clean = np.array(prompt_ids + answer_ids + [EOS] * (length - len(answer_ids)))
        noisy, weights = clean.copy(), np.full(len(clean), _VISIBLE_WEIGHT, np.float32)
        if rng.random() < _CORRUPTED:
            near_miss = rng.random() < 0.7
            wrong = rng.choice(answer_ids) if near_miss else rng.integers(FIRST_SYMBOL, CONFIG["vocab_size"])
            noisy[start + rng.integers(len(answer_ids))] = wrong
        masked = start + rng.permutation(length)[: rng.integers(1, length + 1)]
        if rng.random() < 0.2:  # What block decoding sees: everything masked from some point on.
            masked = np.union1d(masked, np.arange(start + rng.integers(length), len(clean)))
        noisy[masked], weights[masked] = MASK, np.sqrt(length / len(masked))
        if rng.random() < _PROMPTLESS:
            noisy[:start], weights[:start] = MASK, 0
        return Example(Feed(noisy, np.arange(len(noisy))), clean, weights)


def train(folder: Path, steps: int, seed: int, on_step: Callable[[float], None] = lambda loss: None) -> None:
    """Train on the CPU and write a checkpoint to `folder`. `on_step` gets each step's loss."""
    network = new_network(LLADA.shape(CONFIG, "tiny"), seed)
    matrices = [parameter for parameter in network.parameters() if parameter.dim() > 1]
    gains = [parameter for parameter in network.parameters() if parameter.dim() == 1]
    groups = [{"params": matrices, "weight_decay": 0.05}, {"params": gains, "weight_decay": 0.0}]
    optimizer = torch.optim.AdamW(groups, _PEAK_RATE, betas=(0.9, 0.98), fused=True)
    optimise(network, [optimizer], _Examples(seed).batch, steps, on_step)
    write_vocabulary(folder)
    save_transformer(network, LLADA, folder)

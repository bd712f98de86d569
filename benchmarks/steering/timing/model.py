"""Trains a small masked-diffusion model of the language, and fits steering on it at the defaults."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer, models

from benchmarks.steering.timing import language
from benchmarks.steering.timing.language import BLOCK, LENGTH
from maskfront.backbones.architectures.table import LLADA
from maskfront.backbones.backbone import Backbone
from maskfront.backbones.feed import Feed
from maskfront.backbones.loading.weights import save_transformer
from maskfront.backbones.residuals import residuals
from maskfront.engine.engine import Engine
from maskfront.fitting import Workbench
from maskfront.methods import Part
from maskfront_workloads.steering import SteeringFitter
from maskfront_workloads.tiny import vocabulary
from maskfront_workloads.tiny.files import write_files
from maskfront_workloads.tiny.optimisation import Example, new_network, optimise

_TOKENS = [*language.WORDS, "<mask>"]
START, END, MASK = map(_TOKENS.index, ("<start>", "<end>", "<mask>"))
CONFIG = vocabulary.CONFIG | {
    "d_model": 32,
    "n_layers": 4,
    "mlp_hidden_size": 64,
    "vocab_size": len(_TOKENS),
    "mask_token_id": MASK,
    "eos_token_id": END,
    "pad_token_id": END,
}
_BATCH_SIZE, _RATE, _TEXTS = 32, 1e-2, 2000


def train(folder: Path, seed: int, steps: int = 1000) -> None:
    """The targets are the exact predictions: the usual loss's gradient, with less noise."""
    rng, network = np.random.default_rng(seed), new_network(LLADA.shape(CONFIG, "timing"), seed)

    def batch() -> Iterator[Example]:
        words_NL, _ = language.draw(rng, _BATCH_SIZE)
        order_NL = language.random_steps(rng, _BATCH_SIZE)
        order_NL[::2] = rng.permuted(order_NL[::2], axis=1)  # A fit masks its texts without regard to blocks.
        visible_NL = order_NL < rng.integers(LENGTH, size=(_BATCH_SIZE, 1))
        targets_NLV = np.pad(language.predictions(words_NL, visible_NL), [(0, 0), (1, 0), (0, 1)])
        for words, visible, targets in zip(words_NL, visible_NL, targets_NLV, strict=True):
            feed = Feed(np.array([START, *np.where(visible, words, MASK)]), np.arange(LENGTH + 1))
            weights = np.array([0, *~visible], np.float32) / np.float32(np.sum(~visible))
            yield Example(feed, targets.astype(np.float32), weights)

    optimizer = torch.optim.AdamW(network.parameters(), _RATE, betas=(0.9, 0.98), fused=True)
    optimise(network, [optimizer], lambda: list(batch()), steps, lambda loss: None)
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = Tokenizer(models.WordLevel({token: id_ for id_, token in enumerate(_TOKENS)}, "<end>"))
    write_files(folder, CONFIG, tokenizer, {"eos_token": _TOKENS[END]}, LENGTH)
    save_transformer(network, LLADA, folder)


def fit(backbone: Backbone, seed: int, scratch: Path) -> Part:
    """Each attribute has texts of its own, labelled with the class that they were drawn from."""
    rng, texts = np.random.default_rng([seed, 1]), {}
    for column, attribute in enumerate(language.RATES):
        words_NL, classes_N = language.draw(rng, _TEXTS)
        is_on = language.CLASSES_ZA[classes_N, column] > 0
        ids = np.insert(words_NL, 0, START, axis=1)
        texts[attribute] = {"on": ids[is_on].tolist(), "off": ids[~is_on].tolist()}

    def streams(sequences: Iterable[Sequence[int]], layer: int) -> Iterator[np.ndarray]:
        remaining = iter(sequences)
        while some := list(islice(remaining, 128)):
            yield from residuals(backbone, some, layer)

    bench = Workbench(
        backbone=backbone.info,
        device="cpu",
        prompts=[[START]],
        length=LENGTH,
        block=BLOCK,
        seed=seed,
        decode=Engine(backbone).decode,
        scratch=scratch,
        texts=texts,
        residuals=streams,
    )
    return SteeringFitter().fit(bench)

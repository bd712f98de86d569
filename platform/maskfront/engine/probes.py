"""Short decodes that do known amounts of each kind of work. Timing them prices that work."""

from collections.abc import Sequence
from typing import get_args

import numpy as np

from maskfront.backbones.info import NO_MASK, BackboneInfo, Paradigm
from maskfront.methods import Canvas, Look, Move, Needs, Readout, Recipe, Rule, Signal
from maskfront.methods.recipe import Cache

_PROBE_STEPS = 3
Probes = list[tuple[Sequence[int], Recipe]]


class Probe(Rule):
    """Does a known amount of each kind of work for a few steps, and decodes nothing worth reading."""

    signals: bool = False
    attention: bool = False
    contrast: bool = False

    @property
    def needs(self) -> Needs:
        return Needs(internals=self.attention)

    def look(self, canvas: Canvas) -> Look:
        signals: tuple[Signal, ...] = ("entropy", "margin", "peak") if self.signals else ()
        look = Look(canvas.masked, signals, attention_layers=4 * self.attention)
        return look.against(canvas.prompt, 1.0) if self.contrast else look

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        if canvas.steps + 1 < _PROBE_STEPS:
            return Move(
                seen.ranked(canvas.masked)[:1] if len(canvas.masked) > 1 else canvas.masked[:0], hold=True
            )
        return Move(canvas.masked, cut=int(canvas.masked[-1]) + 1)


class BlockProbe(Probe):
    """Takes its steps on every block of a block model, reading all of the block or its first position."""

    reads_all: bool = True

    @property
    def needs(self) -> Needs:
        return Needs(internals=self.attention, paradigms=get_args(Paradigm))

    def look(self, canvas: Canvas) -> Look:
        signals = super().look(canvas).signals
        rows = canvas.block if self.reads_all else canvas.block[:1]
        tokens = canvas.rng.integers(
            canvas.backbone.info.vocab_size, size=canvas.view.stop - canvas.view.start
        )
        if canvas.backbone.info.paradigm == "uniform":
            signals = (*signals, "expected_embeddings")
        look = Look(rows, signals, attention_layers=4 * self.attention, tokens=tokens)
        return look.against(canvas.block, 1.0) if self.contrast else look

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        if canvas.step + 1 < _PROBE_STEPS:
            return Move(hold=True)
        return Move(canvas.masked, tokens=np.full(len(canvas.masked), seen.token[canvas.block[0]]))


def canvas_probes(info: BackboneInfo, short: Sequence[int], long: Sequence[int], length: int) -> Probes:
    few = max(2, length // 8)
    cache: Cache = "dual" if info.transparent else "none"
    return [
        (short, Recipe(rule=Probe(), length=min(few, length))),
        (short, Recipe(rule=Probe(), length=length, block=few)),
        (long, Recipe(rule=Probe(), length=length, block=few)),
        (long, Recipe(rule=Probe(), length=length)),
        (long, Recipe(rule=Probe(signals=True), length=length)),
        (long, Recipe(rule=Probe(attention=info.transparent), length=length, block=few)),
        (long, Recipe(rule=Probe(contrast=True), length=length, block=few)),
        (long, Recipe(rule=Probe(), length=length, block=few, cache=cache)),
        (short, Recipe(rule=Probe(), length=length, block=max(1, length // 2), cache=cache)),
    ]


def block_probes(info: BackboneInfo, short: Sequence[int], long: Sequence[int]) -> Probes:
    """Most have many passes to one prompt, as real decodes do. The first few single out the prompt."""
    assert info.block_size is not None
    own = info.block_size

    def probe(block: int, blocks: int, **switches: bool) -> Recipe:
        block = 1 if info.paradigm == "autoregressive" else block
        return Recipe(rule=BlockProbe(**switches), length=blocks * block, block=block, stop_at_eos=False)

    narrow, wide, many = max(2, own // 4), max(own, 16), 16 if own == 1 else 4
    probes = [
        (short[:own], probe(narrow, 1)),
        (long, probe(narrow, 1)),
        (short[:own], probe(narrow, 2 * many)),
        (long, probe(narrow, 2 * many)),
        (long, probe(own, many)),
        (long, probe(own, many, contrast=info.mask_id != NO_MASK)),
        (short, probe(wide, 2, reads_all=False)),
        (short, probe(wide, 2)),
        (short, probe(wide, 2, signals=True)),
        (long, probe(wide, 2, attention=info.paradigm != "uniform")),
    ]
    return [(prompt, one) for prompt, one in probes if len(prompt) + one.length <= info.max_length]

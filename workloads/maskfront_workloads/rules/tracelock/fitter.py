"""`maskfront fit tracelock`: fit the encoders, collect traces on disk, and train the controller."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from maskfront.errors import UserError
from maskfront.fitting import Request, Workbench
from maskfront.methods import Floats, Part, Recipe, Rule
from maskfront_workloads.rules.tracelock.examples import ExampleFile, labelled
from maskfront_workloads.rules.tracelock.rule import KIND, LAYERS, NORMED
from maskfront_workloads.rules.tracelock.settings import TraceLockSettings

FEWEST_PROMPTS = 8
_ENCODER_PROMPTS = 48
_NARROWEST_BLOCK = 4
"""The narrowest in the paper's traces. Narrower ones would show nothing but left-to-right decoding."""


class TraceLockFitter(TraceLockSettings):
    def fit(self, bench: Workbench) -> Part:
        from maskfront_workloads.rules.tracelock.training import train

        bench = replace(bench, prompts=bench.prompts[: self.prompts])
        if len(bench.prompts) < FEWEST_PROMPTS:
            raise UserError(
                f"tracelock needs at least {FEWEST_PROMPTS} training prompts, and has {len(bench.prompts)}. "
                "Use a task with more items, or raise `prompts`."
            )
        self.size(bench.backbone.width)  # A shape that cannot be built should not cost a decode.
        keep_fraction = self._affordable_fraction(bench)
        encoders = self._encoders(bench)
        training, validation = self.collect(
            bench, Part(KIND, bench.backbone.identity, encoders, NORMED), keep_fraction
        )
        shape, weights, figures = train(self, bench, training, validation)
        config = {
            **NORMED,
            "shape": shape,
            "lengths": list(self.trace_lengths(bench.length)),
            "seed": bench.seed,
            "settings": self.model_dump(mode="json"),
        }
        counts = {"prompts": len(bench.prompts), "examples": len(training), "keep_fraction": keep_fraction}
        return Part(KIND, bench.backbone.identity, encoders | weights, config, figures | counts)

    def inputs(self, width: int, depth: int) -> int:
        """The features of a position, on a backbone of this size."""
        states = min(LAYERS, depth + 1)
        if width <= self.state_dim:
            return (2 * states - 1) * width + 1
        return states * self.state_dim + (states - 1) * min(self.diff_dim, width) + 1

    def collect(
        self, bench: Workbench, encoders: Part, keep_fraction: float
    ) -> tuple[ExampleFile, ExampleFile]:
        """Decode every prompt, and write the examples for training and for validation to `bench.scratch`."""
        from maskfront_workloads.rules.tracelock.traces import Tracer

        info, total = bench.backbone, len(bench.prompts)
        training, validation = (
            ExampleFile(bench.scratch / name, self.inputs(info.width, info.depth))
            for name in ("training", "validation")
        )
        requests = (
            _request(bench, number, Tracer(kept_steps=round(keep_fraction * length)), length, block, encoders)
            for number, (length, block) in enumerate(self._layouts(bench, total))
        )
        answered = 0
        for done, decoded in enumerate(bench.decode(requests), 1):
            if examples := list(labelled(decoded, info.end_ids)):
                # Dealing the answers out as they come gives both files their share, however many are empty.
                answered += 1
                held_out = ceil(answered * self.val_fraction) > ceil((answered - 1) * self.val_fraction)
                (validation if held_out else training).extend(examples)
            bench.report("Collecting traces", done, total)
        if not len(training):
            raise UserError(
                f"tracelock: {answered} of {total} prompts got an answer, which leaves none to train on. "
                "Check that the task's prompts suit the model, or lower `val_fraction`."
            )
        return training, validation

    def _layouts(self, bench: Workbench, count: int) -> Iterator[tuple[int, int]]:
        """The length and the block of each of the first traces."""
        rng, lengths = np.random.default_rng(bench.seed), self.trace_lengths(bench.length)
        for _ in range(count):
            length = int(rng.choice(lengths))
            if own := bench.backbone.block_size:
                yield length, int(rng.choice([own, bench.block]))
            else:
                yield length, max(_NARROWEST_BLOCK, ceil(length / rng.choice(self.blocks)))

    def _affordable_fraction(self, bench: Workbench) -> float:
        """The share of the steps to keep. The paper's, at its scale, takes hundreds of gigabytes."""
        layouts = zip(bench.prompts, self._layouts(bench, len(bench.prompts)), strict=True)
        lengths, rows = np.array([(length, len(prompt) + length) for prompt, (length, _) in layouts]).T
        rows = np.full_like(rows, bench.block) if bench.backbone.has_exact_cache else rows
        step_bytes = 2 * rows * self.inputs(bench.backbone.width, bench.backbone.depth)
        fraction = min(self.keep_fraction, self.scratch_gb * 1e9 / float(lengths @ step_bytes))
        needed = np.maximum(2, np.round(fraction * lengths)) @ step_bytes
        if needed > (free := shutil.disk_usage(bench.scratch).free):
            raise UserError(
                f"tracelock: the traces need {needed / 1e9:.1f} GB in {bench.scratch}, which has "
                f"{free / 1e9:.1f} GB free. Make room, or lower `scratch_gb` or `prompts`."
            )
        return fraction

    def _encoders(self, bench: Workbench) -> dict[str, Floats]:
        from maskfront_workloads.rules.tracelock.features import fit_encoders
        from maskfront_workloads.rules.tracelock.traces import StateSampler

        width, total = bench.backbone.width, min(_ENCODER_PROMPTS, len(bench.prompts))
        if width <= self.state_dim:
            return {}

        def samples() -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
            requests = (
                _request(bench, number, StateSampler(), length, block)
                for number, (length, block) in enumerate(self._layouts(bench, total))
            )
            for done, decoded in enumerate(bench.decode(requests), 1):
                bench.report("Fitting the encoders", done, total)
                yield (
                    decoded.trace["states"].reshape(-1, width),
                    decoded.trace["differences"].reshape(-1, width),
                )

        return fit_encoders(samples(), (self.state_dim, self.diff_dim), bench.device)


def _request(
    bench: Workbench, number: int, rule: Rule, length: int, block: int, part: Part | None = None
) -> Request:
    # Every position needs a label, so a trace runs on past the end of its answer.
    recipe = Recipe(rule=rule, length=length, block=block, stop_at_eos=False)
    return Request(bench.prompts[number], recipe, (bench.seed, number), part, memo=False)

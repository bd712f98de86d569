"""`maskfront fit learn2pd`: decode each prompt plainly, then again with an oracle, and train the filter."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pydantic import Field

from maskfront.errors import UserError
from maskfront.fitting import Decoded, Fitter, Request, Workbench
from maskfront.methods import Part, Recipe, Rule
from maskfront_workloads.rules.learn2pd.rule import KIND
from maskfront_workloads.rules.learn2pd.traces import Oracle
from maskfront_workloads.rules.quota import Quota

SPLITS = ("validation", "test", *["training"] * 8)
"""Prompts are dealt out in this order, over and over."""
FEWEST_PROMPTS = 8
_PROMPTS_AT_ONCE = 1024


class Learn2PDFitter(Fitter):
    prompts: int = Field(2000, ge=2, description="The most training prompts to decode.")
    lr: float = Field(0.003, gt=0, description="AdamW's learning rate.")
    epochs: int = Field(40_000, ge=1, description="The most updates, each on all the training data.")
    patience: int = Field(2000, ge=1, description="Epochs without a lower validation loss that stop it.")

    score_metric = "test_loss"
    higher_is_better = False

    def fit(self, bench: Workbench) -> Part:
        from maskfront_workloads.rules.learn2pd.training import StepFile, train

        bench = replace(bench, prompts=bench.prompts[: self.prompts], block=min(bench.block, bench.length))
        if len(bench.prompts) < FEWEST_PROMPTS:
            raise UserError(
                f"learn2pd needs at least {FEWEST_PROMPTS} training prompts, and has {len(bench.prompts)}. "
                "Use a task with more items, or raise `prompts`."
            )
        files = {split: StepFile(path, bench.block, bench.device) for split, path in collect(bench).items()}
        weights, figures = train(bench, files, self.lr, self.epochs, self.patience)
        config = {
            "block": bench.block,
            "length": bench.length,
            "seed": bench.seed,
            "settings": self.model_dump(mode="json"),
        }
        counts = {"prompts": len(bench.prompts), "examples": files["training"].outputs // bench.block}
        return Part(KIND, bench.backbone.identity, weights, config, figures | counts)


def collect(bench: Workbench) -> dict[str, Path]:
    """Write the oracle's steps to a file for each split. A prompt's steps all go to the same one."""
    paths = {split: bench.scratch / split for split in SPLITS}
    for number, decoded in enumerate(_oracle_decodes(bench)):
        with paths[SPLITS[number % len(SPLITS)]].open("ab") as file:
            file.write(decoded.trace["steps"].tobytes())
    return paths


def _oracle_decodes(bench: Workbench) -> Iterator[Decoded]:
    def request(number: int, rule: Rule) -> Request:
        recipe = Recipe(rule=rule, length=bench.length, block=bench.block, stop_at_eos=False)
        return Request(bench.prompts[number], recipe, (bench.seed, number), memo=False)

    def decode(rules: dict[int, Rule], done_before: int) -> Iterator[Decoded]:
        requests = (request(number, rule) for number, rule in rules.items())
        for done, decoded in enumerate(bench.decode(requests), done_before + 1):
            bench.report("Collecting traces", done, 2 * len(bench.prompts))
            yield decoded

    for first in range(0, len(bench.prompts), _PROMPTS_AT_ONCE):
        numbers = range(first, min(first + _PROMPTS_AT_ONCE, len(bench.prompts)))
        plain = decode(dict.fromkeys(numbers, Quota()), 2 * first)
        oracles: dict[int, Rule] = {
            number: Oracle(reference=tuple(decoded.ids))
            for number, decoded in zip(numbers, plain, strict=True)
        }
        yield from decode(oracles, 2 * first + len(numbers))

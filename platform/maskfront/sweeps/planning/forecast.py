"""What `sweep --dry-run` says. It loads no weights and starts no Ray, so its time is only a rough figure."""

import shutil
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from maskfront import statistics
from maskfront.methods import Recipe
from maskfront.statistics.planning import DEFAULT_SPREAD
from maskfront.sweeps.planning.plan import Plan

_GPU_FLOPS, _GPU_STEP_S, _CPU_STEP_S = 150e12, 0.025, 0.001
"""Assumed: an A100-class GPU at half of its bf16 peak, and the fixed cost of a step that runs alone."""
_SHARE_OF_BASELINE = 0.4
"""What an average trial is taken to cost, after parallel commits, caches and the memo."""
_USUAL_LADDER = 4
"""Its rungs, and the best default."""
START_S = 30
"""To start Ray and load the model."""
_FINEST_MARGIN = 0.001


@dataclass(frozen=True)
class FirstItem:
    """The first of the file's items that the sweep runs."""

    place: str
    text: str
    """Its token ids as text, with the chat template's markers."""
    tokens: int
    written: str | None
    """The prompt before the chat template and the tokenizer, if they change or drop any of it."""
    answer: Any


@dataclass(frozen=True)
class Forecast:
    folder: str
    model: str
    task: str
    baseline: dict[str, object]
    rules: list[str]
    guidance: list[str]
    parts_to_fit: list[str]
    trials: int
    trials_done: int
    search_items: int
    holdout_items: int
    margin: float
    certifiable_margin: float | None
    """What the holdout can confirm 80% of the time, for a recipe as good as the baseline."""
    holdout_needed: int | None
    """The size at which `margin` is confirmed that often."""
    seconds: float
    seconds_basis: str
    first_item: FirstItem
    steering: list[str] = field(default_factory=list)
    sampler: str = "tpe"
    racing: bool = False
    """`seconds` does not count on what it saves."""
    aim: str = "front"
    start_from: list[str] = field(default_factory=list)
    """The labels of the recipes that run before the defaults."""
    target: str | None = None
    methods: list[str] = field(default_factory=list)
    """With `aim: methods`, those that share the budget."""
    search_decodes: int = 0
    """The most that the rest of the search takes."""
    disagreement: float = DEFAULT_SPREAD**2
    """The variance of the paired differences that the holdout's sizes are planned for."""
    is_disagreement_seen: bool = False
    """Whether that is from the folder's best trial. Otherwise it is assumed."""


def forecast(plan: Plan) -> Forecast:
    spec, items = plan.spec, plan.items
    unfinished = ("running",) if spec.race else ("running", "stopped")
    done = sum(trial.status not in unfinished for trial in plan.folder.trials())
    decode_s, alone_s, basis = _baseline_seconds(plan, plan.baseline)
    trials, repeats, whole = spec.budget.trials, spec.repeats, plan.decodes_per_trial
    decodes = max(0, trials - done) * whole
    if spec.budget.decodes:
        cap = max(whole, spec.budget.decodes)  # The baseline always runs.
        decodes = min(decodes, max(0, cap - plan.decodes_of(plan.folder.trials())))
        least = min(whole, spec.racing_settings.first * repeats) if spec.race or spec.scheduler else whole
        trials = min(trials, max(1, done, 2 + (cap - 2 * whole) // least))
    search_s, spread = decodes * decode_s * _SHARE_OF_BASELINE, _spread_seen(plan)
    rivals = len(plan.methods) or (
        min(_USUAL_LADDER, spec.finalists) if spec.aim == "ship" else spec.finalists
    )
    loaded = spec.load.timed_requests if spec.load else 0
    finalist_s = (len(items.holdout) * repeats + loaded) * decode_s + len(plan.timed) * alone_s
    finals_s = (1 + rivals * _SHARE_OF_BASELINE) * finalist_s
    gpus = (spec.workers.max or spec.workers.min or 1) * (spec.workers.gpus or 1)
    if spec.budget.gpu_hours and _uses_gpus(plan):
        search_s = min(search_s, max(0, 3600 * spec.budget.gpu_hours / gpus - finals_s))
    return Forecast(
        folder=plan.folder.location,
        model=plan.model.info.name,
        task=spec.task.name,
        baseline=plan.baseline.as_dict(),
        rules=list(plan.space.rules.by_name) if plan.space else [],
        guidance=list(plan.space.entries["guidance"].by_name) if plan.space else [],
        parts_to_fit=plan.parts_to_fit,
        trials=trials,
        trials_done=done,
        search_items=len(items.search),
        holdout_items=len(items.holdout),
        margin=plan.margin,
        certifiable_margin=statistics.certifiable_margin(len(items.holdout), spread)
        if items.holdout
        else None,
        holdout_needed=statistics.items_needed(plan.margin, spread)
        if plan.margin >= _FINEST_MARGIN
        else None,
        seconds=START_S + min(search_s, 3600 * (spec.budget.hours or np.inf)) + finals_s,
        seconds_basis=basis,
        first_item=_first_item(plan),
        steering=list(plan.space.entries["steering"].by_name) if plan.space else [],
        sampler=spec.sampler,
        racing=bool(spec.race),
        aim=spec.aim or "front",
        start_from=[recipe.label for recipe in plan.start.recipes],
        target=spec.target,
        methods=list(plan.methods),
        search_decodes=decodes,
        disagreement=(spread or DEFAULT_SPREAD) ** 2,
        is_disagreement_seen=spread is not None,
    )


def finalist_seconds(plan: Plan) -> float:
    """To time one more recipe, and to decode the held-out items with it."""
    decode_s, alone_s, _ = _baseline_seconds(plan, plan.baseline)
    return _SHARE_OF_BASELINE * (
        len(plan.items.holdout) * plan.spec.repeats * decode_s + len(plan.timed) * alone_s
    )


def _first_item(plan: Plan) -> FirstItem:
    case = min((*plan.items.search, *plan.items.holdout), key=lambda case: case.position)
    item, tokenizer = case.item, plan.model.tokenizer
    assert tokenizer, "a model without one cannot run a task"
    text = tokenizer.decode(case.prompt_ids, keep_special=True)
    turns = [item.prompt] if isinstance(item.prompt, str) else [turn["content"] for turn in item.prompt]
    written = None if all(turn.strip() in text for turn in turns) else case.prompt_text
    return FirstItem(item.place, text, len(case.prompt_ids), written, item.reference)


def _spread_seen(plan: Plan) -> float | None:
    """The spread of the differences in score between the folder's best trial and the baseline."""
    manifest = plan.folder.manifest()
    baseline = next((one.trial for one in plan.folder.trials() if one.recipe == plan.baseline.key), None)
    if manifest is None or baseline is None or manifest.best_trial in (None, baseline):
        return None
    ours, theirs = (
        {
            (one.item, one.repeat): one.scores.get("quality")
            for one in plan.folder.outputs(trial or 0, "search")
        }
        for trial in (manifest.best_trial, baseline)
    )
    pairs = [(ours[key], theirs[key]) for key in ours.keys() & theirs.keys()]
    differences = [one - other for one, other in pairs if one is not None and other is not None]
    # One more disagreement than was seen, since a small sample may well hold none.
    return float(np.sqrt(np.mean(np.square([*differences, 1])))) if differences else None


def _baseline_seconds(plan: Plan, recipe: Recipe) -> tuple[float, float, str]:
    """For one item at a step a token: its share of the pool's time, its time alone, and how we know."""
    info, workers = plan.model.info, plan.spec.workers
    tokens, block = (
        np.mean([len(case.prompt_ids) for case in plan.items.search]) + recipe.length,
        recipe.block_on(info),
    )
    if info.has_exact_cache:  # A step feeds its block, and all the text is fed once more for the cache.
        tokens = block + tokens / recipe.length
    flops = 2 * (12 * info.width**2 * info.depth * tokens + info.width * info.vocab_size * block)
    if _uses_gpus(plan):
        count = workers.max or workers.min or 1
        one = flops / _GPU_FLOPS
        basis = f"{count} GPU{'s' * (count > 1)} at an assumed {_GPU_FLOPS / 1e12:.0f} TFLOP/s"
        return recipe.length * one / count, recipe.length * max(one, _GPU_STEP_S), basis
    one = flops / (rate := _cpu_flops())
    basis = f"this CPU's {rate / 1e9:.0f} GFLOP/s"
    return recipe.length * (one + _CPU_STEP_S / 4), recipe.length * (one + _CPU_STEP_S), basis


def _uses_gpus(plan: Plan) -> bool:
    workers = plan.spec.workers
    return bool(workers.gpus or workers.accelerator or (workers.gpus is None and shutil.which("nvidia-smi")))


def _cpu_flops(size: int = 768) -> float:
    matrix, seconds = np.ones((size, size), np.float32), []
    for _ in range(5):
        began = time.perf_counter()
        matrix @ matrix
        seconds.append(time.perf_counter() - began)
    return 2 * size**3 / min(seconds)

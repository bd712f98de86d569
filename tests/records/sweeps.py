"""Finished sweep folders, made up without decoding anything.

In them quality rises with `threshold`'s `tau` alone, and latency falls with the cache alone.
"""

import json
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from maskfront.engine.request import Work
from maskfront.records.folder import SweepFolder
from maskfront.records.front import (
    Changes,
    Comparison,
    Environment,
    Front,
    Holdout,
    LoadLevel,
    NoiseFloor,
    Point,
    Replay,
    UnderLoad,
)
from maskfront.records.manifest import Manifest
from maskfront.records.rows import Output, Split, Trial

MARKUP = """</script><img src=x onerror="document.title='ran'"><b>bold</b> & <a href='#x'>link</a>"""
ITEMS, LOST, WON = 40, range(14), range(14, 17)
"""Trial 1 gets the items in `LOST` wrong, and the baseline those in `WON`."""


def recipe(rule: dict[str, Any], cache: str = "none", block: int = 4) -> str:
    return json.dumps({"rule": rule, "length": 8, "block": block, "cache": cache})


def searched_trials(count: int = 24, rule: str = "threshold") -> list[Trial]:
    """The baseline, a rule at its defaults, and random settings of that rule."""
    draw = random.Random(0)
    trials = [Trial(0, recipe({"name": "quota"}), "baseline", "complete", figures=_figures(0.9, 0.8))]
    for number in range(1, count):
        tau = 0.9 if number == 1 else round(draw.uniform(0.3, 0.85), 3)
        cache = "dual" if number == 1 or draw.random() < 0.35 else "none"
        settings = recipe({"name": rule, "tau": tau}, cache, draw.choice([2, 4]))
        figures = _figures(tau - 0.02, (0.2 if cache == "dual" else 0.6) + draw.uniform(0, 0.02))
        origin = "default" if number == 1 else "search"
        trials.append(
            Trial(number, settings, origin, "complete", None, {"fallbacks": 3, "revoked": 0}, figures)
        )
    return trials


def failed_trial(number: int, reason: str = "the model gave NaN") -> Trial:
    return Trial(number, recipe({"name": "threshold", "tau": 0.1}), "search", "failed", reason)


def point(trial: Trial, **changes: Any) -> Point:
    """Trial 1 is confirmed and twice as fast as the baseline; any other is faster still, and inconclusive."""
    settings = json.loads(trial.recipe)
    quality, latency = {0: (0.925, 0.5), 1: (0.91, 0.25)}.get(trial.trial, (0.86, 0.125))
    comparison = Comparison(
        difference=quality - 0.925,
        interval=(quality - 0.945, quality - 0.905),
        p_value=0.01,
        wins=len(WON),
        losses=len(LOST),
        better=False,
        tested=True,
        items_to_settle=1200 if trial.trial > 1 else None,
    )
    fields = {
        "trial": trial.trial,
        "recipe": settings,
        "label": settings["rule"]["name"],
        "quality": quality,
        "quality_interval": (quality - 0.05, quality + 0.03),
        "search_quality": trial.figures.get("quality"),
        "latency_s": latency,
        "latency_interval": (0.9 * latency, 1.2 * latency),
        "latency_p95_s": 1.5 * latency,
        "speedup": 0.5 / latency,
        "tokens_per_s": 8 / latency,
        "changed": 0.425 if trial.trial else 0,
        "metrics": {"quality": quality, "passes": 16 * latency, "perplexity": 10 / quality},
        "verdict": "inconclusive" if trial.trial > 1 else "confirmed",
        "comparison": comparison if trial.trial else None,
    }
    return Point(**fields | changes)


def finished(
    path: Path, trials: Sequence[Trial] | None = None, text: str = "", **changes: Any
) -> SweepFolder:
    """The first three trials are the front. `text` goes into prompts and outputs, `changes` into `Front`."""
    trials = searched_trials() if trials is None else trials
    points = [point(trial) for trial in trials[:3]]
    fields = {
        "name": "sums",
        "folder": str(path),
        "environment": Environment(
            model=f"my model{text}",
            model_identity="sha256:0123",
            task={"name": "sums", "data": f"sums.csv{text}"},
            data_fingerprint="da7a",
            scorer_fingerprint="5c02e",
            hardware="Abacus 9000",
            device="cpu",
            dtype="float32",
            workers=1,
            versions={"maskfront": "0.1.0"},
        ),
        "objectives": ["quality", "latency"],
        "concurrency": 16,
        "trials": len(trials),
        "search_items": ITEMS,
        "timed_items": 8,
        "holdout": Holdout(items=ITEMS, margin=0.04, looks=1, exploratory=False),
        "noise_floor": NoiseFloor(items=10, outputs_changed=1, quality_difference=-0.1),
        "baseline": points[0],
        "recommended": points[min(1, len(points) - 1)],
        "front": points[::-1],
        "warnings": [],
    }
    front, folder = Front(**fields | changes), SweepFolder(path)
    split: Split = "holdout" if front.holdout else "search"
    model = front.environment.model
    with folder.locked():
        folder.write_manifest(
            Manifest(
                concluded="made up",
                name=front.name,
                spec={"model": model},
                model=model,
                model_identity="sha256:0123",
                task="sums",
                search_fingerprint="5ea2c4",
            )
        )
        folder.write_trials(list(trials))
        folder.write_items(
            [
                {
                    "item": f"i{item}",
                    "split": split,
                    "prompt": f"{item} + 1?{text}",
                    "reference": f'"{item + 1}"',
                }
                for item in range(ITEMS)
            ]
        )
        for trial in trials[:3]:
            folder.write_chunk([_output(trial.trial, split, item, text) for item in range(ITEMS)])
        frames = [["a", None, "c"], ["a", "b", None], ["A", "b", text or "d"]]
        others = {
            one.trial: Changes.of([[str(one.trial)] * step + [None] * (4 - step) for step in range(1, 5)])
            for one in front.points
            if one.trial != front.recommended.trial
        }
        prompt = f"it's 1 + 1{text}"
        folder.write_replay(
            Replay(trial=front.recommended.trial, prompt=prompt, frames=frames, others=others)
        )
        folder.write_front(front)
    return folder


def without_holdout(path: Path) -> SweepFolder:
    trials = [*searched_trials(), failed_trial(24)]
    points = [point(trial, verdict="inconclusive", comparison=None) for trial in trials[:3]]
    changes = {"holdout": None, "noise_floor": None, "baseline": points[0], "recommended": points[0]}
    return finished(path, trials, front=points, **changes)


def under_load(path: Path, count: int = 24) -> SweepFolder:
    """Three objectives, at a rate that the baseline cannot hold. The baseline speculates."""
    trials, points = searched_trials(count), []
    for trial, seconds in zip(trials, (2.0, 0.5, 0.4), strict=False):
        curve = [
            LoadLevel(
                clients=n, requests_per_s=n**0.5 / seconds, p50_s=seconds * n**0.5, p95_s=seconds * n**0.6
            )
            for n in (1, 4, 16)
        ]
        tails = {"p50_s": 0.9, "p95_s": 1.5, "p99_s": 1.8, "first_token_p95_s": 0.2, "mean_s": 1}
        loaded = UnderLoad(
            requests=100,
            requests_per_s=2 / seconds,
            tokens_per_s=16 / seconds,
            cost_per_million_tokens=40 * seconds,
            replicas=1 if trial.trial else 3,
            held=bool(trial.trial),
            curve=curve,
            **{name: share * seconds for name, share in tails.items()},
        )
        points.append(point(trial, under_load=loaded, throughput_rps=4 / seconds))
    points[0].recipe["speculate"] = 3
    load = {"rate": 4, "replicas": 1, "overhead_ms": 4}
    changes = {"front": points, "baseline": points[0], "recommended": points[1], "load": load}
    return finished(path, trials, objectives=["quality", "latency", "throughput"], **changes)


def _figures(quality: float, latency: float) -> dict[str, float]:
    costs = {"latency_est_s": latency, "throughput_est_rps": 4 / latency, "passes": 20 * latency}
    return {"quality": quality, "pass@4": quality + 0.05, "perplexity": 10 / quality, **costs}


def _output(trial: int, split: Split, item: int, text: str) -> Output:
    right = item not in (LOST if trial else WON)
    answer = f"{item + 1 if right else 'unsure'}{text}"
    return Output(trial, split, f"i{item}", 0, answer, [1], 1, Work(), {}, {"quality": float(right)}, "5c02e")

"""Each method's strength is tuned to one level of control. Then perplexity tells them apart."""

import math
from collections.abc import Iterator

import numpy as np

from benchmarks.steering.lab import Draw, Lab, Targets, error, mean
from maskfront.methods import Recipe
from maskfront_workloads.steering.schedule import predicted_gain

METHODS = {
    "adaptive": {"name": "sae", "schedule": "adaptive", "energy": True},
    "uniform": {"name": "sae", "schedule": "uniform"},
    "contrastive": {"name": "contrastive"},
    "probe": {"name": "probe"},
    "pca": {"name": "pca"},
}
SETTINGS = [
    ({"sentiment": "positive"}, 0.75),
    ({"sentiment": "positive", "topic": "sports"}, 0.6),
    ({"sentiment": "positive", "topic": "sports", "formality": "formal"}, 0.6),
]
"""The targets, and the control that every method is tuned to."""
TRIALS, PROMPTS_PER_TRIAL, FIRST_STRENGTH, GAIN = 5, 10, 8.0, 4.0
HELD_OUT = Draw("holdout", 20, range(3))


def tuned(lab: Lab, method: str, targets: Targets, level: float) -> dict:
    """Robbins-Monro on the logarithm of the strength. Every trial takes fresh search prompts."""
    strength = FIRST_STRENGTH
    for trial in range(TRIALS):
        steering = {**METHODS[method], "strength": strength}
        control = mean(lab.run(steering, targets, Draw("search", PROMPTS_PER_TRIAL, [trial])))
        strength = float(f"{strength * math.exp(GAIN * (level - control) / (trial + 1)):.3g}")
    return {**METHODS[method], "strength": strength}


def table(lab: Lab, settings=SETTINGS) -> Iterator[str]:
    yield "| Steered | Method | Strength | Control | Perplexity | Distinct bigrams | Interference |"
    yield "|---" * 7 + "|"
    for targets, level in settings:
        plain = lab.run(None, targets, HELD_OUT)
        yield _row(lab, f"{', '.join(targets.values())}, to {level}", "unsteered", "", plain, plain)
        for method in METHODS:
            steering = tuned(lab, method, targets, level)
            yield _row(
                lab, "", method, f"{steering['strength']:g}", lab.run(steering, targets, HELD_OUT), plain
            )


def predictions(lab: Lab) -> Iterator[str]:
    for targets, _ in SETTINGS:
        steering = Recipe(steering={**METHODS["adaptive"], "attributes": targets}).steering
        for attribute, timetable in steering.timetables(lab.part).items():
            gain = predicted_gain(np.array(timetable.commitment))
            schedule = " ".join(f"{weight:.1f}" for weight in timetable.schedule)
            yield f"{targets[attribute]} of {len(targets)}: predicted gain {gain:.2f}, schedule {schedule}"


def _row(lab: Lab, steered: str, method: str, strength: str, outputs, plain) -> str:
    figures = lab.task.summarise(outputs, plain)
    cells = [
        steered,
        method,
        strength,
        f"{mean(outputs):.2f} ± {error(outputs):.2f}",
        f"{figures['perplexity']:.0f} ± {figures['perplexity'] * error(outputs, 'log_perplexity'):.0f}",
        f"{figures['diversity']:.2f}",
        f"{figures['interference']:.2f}",
    ]
    return f"| {' | '.join(cells)} |"

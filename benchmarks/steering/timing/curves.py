"""For one seed: each schedule's profile, and its control and fluency as the strength rises."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from benchmarks.steering.timing import language, model
from benchmarks.steering.timing.decoding import sample
from benchmarks.steering.timing.language import CLASSES, LENGTH, RATES
from maskfront.backbones.backbone import load_backbone
from maskfront.engine.engine import Engine
from maskfront.methods import Part
from maskfront_workloads.steering.learnt import Learnt

ATTRIBUTES = list(RATES)
TASKS = {**{attribute: [attribute] for attribute in ATTRIBUTES}, "all three": ATTRIBUTES}
STRENGTHS = (0.4, 0.8, 1.6, 3.2, 6.4, 12.8, 25.6)
SAMPLES = 96
"""For each class, at each strength."""
UNIFORM, FLAT, UNSCALED = "uniform", "uniform with the ratio", "variance without energy"
_unsteered = cache(sample)


def limits(attributes: Sequence[str]) -> dict[str, float]:
    """Where the curves are read: the factor on perplexity, and the nats of KL divergence added to a text."""
    return {"perplexity": 1.03 ** len(attributes), "divergence": 0.5 * len(attributes)}


def costs(curve: Sequence[dict]) -> dict[str, np.ndarray]:
    """At each strength, against the model's unsteered text."""
    surprisal, divergence = np.array([[point["surprisal"], point["divergence"]] for point in curve]).T
    return {"perplexity": np.exp(surprisal - surprisal[0]), "divergence": divergence - divergence[0]}


def true_formation(texts: int = 50_000) -> np.ndarray:
    """[attributes, steps], from the language alone."""
    rng = np.random.default_rng(0)
    return language.formation(language.draw(rng, texts)[0], language.random_steps(rng, texts))


class Schedule(NamedTuple):
    part: Part
    settings: dict


def schedules(part: Part, formation_AS: np.ndarray) -> dict[str, Schedule]:
    """They share their directions. The adaptive ones differ in their profiles alone, but for the last."""
    fitted = Learnt.of(part)
    true_TJ = np.repeat(formation_AS, len(CLASSES), axis=0)

    def following(variance_TJ: np.ndarray | None) -> Schedule:
        tensors = replace(fitted, variance_TJ=variance_TJ).tensors
        return Schedule(replace(part, tensors=tensors), {"energy": True})

    return {
        UNIFORM: Schedule(part, {"schedule": "uniform"}),
        FLAT: following(np.ones_like(true_TJ)),
        "growth": following(None),
        "variance": following(fitted.variance_TJ),
        # A schedule follows the root of `variance_TJ`.
        "true profile": following(true_TJ**2),
        UNSCALED: Schedule(part, {}),
    }


def measure(seed: int, formation_AS: np.ndarray, folder: Path) -> dict:
    """Trains a model of its own into `folder`. The result is ready for JSON."""
    model.train(folder, seed)
    engine = Engine(load_backbone(str(folder), device="cpu", dtype="float32"))
    with TemporaryDirectory() as scratch:
        arms = schedules(model.fit(engine.backbone, seed, Path(scratch)), formation_AS)
    plain = sample(engine, (seed, len(CLASSES)), 512)
    profiles = {"model": language.formation(plain.words_NL, plain.steps_NL)[:, None].tolist()}
    for name in ("growth", "variance"):
        learnt = Learnt.of(arms[name].part)
        profiles[name] = [
            [learnt.aims({attribute: label})[attribute].commitment_J.tolist() for label in CLASSES]
            for attribute in ATTRIBUTES
        ]
    curves = {
        task: {
            name: _curve(engine, seed, attributes, schedule)
            for name, schedule in arms.items()
            # For a lone attribute the ratio is 1, and `energy` only scales the strength.
            if len(attributes) > 1 or name not in (FLAT, UNSCALED)
        }
        for task, attributes in TASKS.items()
    }
    return {"profiles": profiles, "curves": curves}


def _curve(engine: Engine, seed: int, attributes: Sequence[str], schedule: Schedule) -> list[dict]:
    """From strength 0, until both measures of fluency are past where they are read."""
    points: list[dict] = []
    for strength in (0, *STRENGTHS):
        point = _point(engine, seed, attributes, {**schedule.settings, "strength": strength}, schedule.part)
        points.append(point)
        if all(costs(points)[cost][-1] > limit for cost, limit in limits(attributes).items()):
            break
    return points


def _point(engine: Engine, seed: int, attributes: Sequence[str], steering: dict, part: Part) -> dict:
    """Half of the texts are steered to `on` and half to `off`. Control is the chance of all the targets."""
    columns, controls, by_step = [ATTRIBUTES.index(attribute) for attribute in attributes], [], []
    for number, label in enumerate(CLASSES):
        if steering["strength"]:
            aimed = {**steering, "attributes": dict.fromkeys(attributes, label)}
            samples = sample(engine, (seed, number), SAMPLES, aimed, part)
        else:
            samples = _unsteered(engine, (seed, number), SAMPLES)
        on_NA = language.confidence(samples.words_NL)[:, columns]
        controls.append((on_NA if label == "on" else 1 - on_NA).prod(1).mean())
        by_step.append(samples.costs())
    surprisal_S, divergence_S = np.mean(by_step, axis=0)
    return {
        "strength": steering["strength"],
        "control": np.mean(controls),
        "surprisal": surprisal_S.sum() / LENGTH,
        "divergence": divergence_S.sum(),
    }

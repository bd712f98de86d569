"""What a fit tells of its attributes before any text is steered."""

from collections.abc import Iterator, Mapping
from itertools import permutations, product

import numpy as np

from maskfront_workloads.steering.features import Interference, interference
from maskfront_workloads.steering.learnt import Learnt
from maskfront_workloads.steering.schedule import dispersion, predicted_gain


def of_targets(learnt: Learnt) -> dict[tuple[str, str], dict[str, float]]:
    """Each target by itself. Its ratio is against the strongest of all, so it is the least it can get."""
    aims = {target: learnt.aims(dict([target]))[target[0]] for target in learnt.targets}
    strongest = max(aim.effect for aim in aims.values()) or 1
    return {
        target: {
            "effect": aim.effect,
            "ratio": aim.effect / strongest,
            "dispersion": dispersion(aim.commitment_J),
            "predicted_gain": predicted_gain(aim.commitment_J),
        }
        for target, aim in aims.items()
    }


def of_pairs(learnt: Learnt) -> dict[tuple[str, str], Interference]:
    """How far steering the first attribute moves the second's features, for the classes with the worst bound.

    The figures are shares of the length of the push.
    """

    def each(first: str, second: str) -> Iterator[Interference]:
        for classes in product(learnt.classes[first], learnt.classes[second]):
            aims = learnt.aims(dict(zip((first, second), classes, strict=True)))
            pushed, size = aims[first], np.linalg.norm(aims[first].direction_D) or 1
            yield interference(pushed.columns_ND, pushed.gaps_N / size, aims[second].columns_ND)

    return {pair: max(each(*pair), key=lambda one: one.bound) for pair in permutations(learnt.classes, 2)}


def as_metrics(learnt: Learnt) -> dict[str, float]:
    targets = {
        f"{figure}.{attribute}.{label}": value
        for (attribute, label), figures in of_targets(learnt).items()
        for figure, value in figures.items()
    }
    return targets | {f"interference_bound.{a}.{b}": one.bound for (a, b), one in of_pairs(learnt).items()}


def as_lines(learnt: Learnt, metrics: Mapping[str, float]) -> Iterator[str]:
    yield (
        f"The autoencoder at layer {learnt.layer} explains {metrics['explained_variance']:.1%} of the "
        f"held-out variance, and {metrics['dead_features']:.1%} of its features never fire."
    )
    for (attribute, label), figures in of_targets(learnt).items():
        yield f"{attribute}={label}: " + (
            "mean |d| {effect:.2f}, effectiveness ratio {ratio:.2f}, dispersion {dispersion:.2f}, "
            "predicted gain {predicted_gain:.2f}x"
        ).format(**figures)
    for (first, second), one in of_pairs(learnt).items():
        yield f"{first} interferes with {second} by {one.actual:.2f} of its push, bound {one.bound:.2f}"

"""What each setting did to each objective, with its direction.

An effect is a least-squares difference between two groups of trials: those with one value and those with
the usual one, or for a number the upper and the lower half. Trials are compared only within a rule, and the
strongest other settings are held fixed, since a search changes many at once.
"""

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import fmean, median, median_low
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from maskfront.methods.recipe import OPTIONAL_METHODS
from maskfront.records.folder import SweepFolder
from maskfront.records.front import Front
from maskfront.records.report.numbers import figure, points, times
from maskfront.records.report.objectives import Objective, objectives
from maskfront.records.report.recipes import parameters
from maskfront.records.rows import Trial

FEWEST_TRIALS = 3
"""In each of the two groups."""
_HELD_FIXED, _MOST_CHOICES, _LEAST_FREEDOM = 3, 4, 4
_UNUSED = dict.fromkeys(OPTIONAL_METHODS, "none")
_Column = NDArray[np.float64]


@dataclass(frozen=True)
class Effect:
    goal: Objective
    size: float
    """A difference, or for a cost the logarithm of a ratio."""
    strength: float
    """The size over the half-width of its 95% interval."""
    is_ratio: bool
    share: float = 1
    """Of the largest effect on this objective."""

    @property
    def direction(self) -> str:
        if self.strength <= 1:
            return "unclear"
        return "better" if self.size * self.goal.sign < 0 else "worse"

    @property
    def text(self) -> str:
        if self.is_ratio:
            return times(math.exp(self.size))
        if self.goal.is_quality:
            return f"{points(self.size)} points"
        return ("\N{MINUS SIGN}" if self.size < 0 else "+") + figure(abs(self.size), decimals=4)


@dataclass(frozen=True)
class Change:
    setting: str
    before: str
    after: str
    trials: tuple[int, int]
    """How many are in the two groups."""
    effects: dict[str, Effect]
    """By objective."""


@dataclass(frozen=True, eq=False)
class _Contrast:
    setting: str
    before: str
    after: str
    is_before: _Column
    is_after: _Column
    centred: _Column
    """`is_after` less its mean among the trials that have the setting, and 0 in the others.

    So holding a method's parameter fixed does not also hold fixed whether the method is on.
    """


def setting_effects(folder: SweepFolder, front: Front, trials: Sequence[Trial]) -> list[Change]:
    """The changes that enough trials made, the clearest first."""
    settings = [_UNUSED | parameters(json.loads(trial.recipe)) for trial in trials]
    usual = _UNUSED | parameters(front.baseline.recipe)
    names = dict.fromkeys(name for own in settings for name in own if name != "rule")
    contrasts = [one for name in names for one in _contrasts(name, settings, usual.get(name))]
    contrasts = [one for one in contrasts if not any(_move_together(one, other) for other in contrasts)]
    if not contrasts:
        return []
    rules = np.array([own["rule"] for own in settings])
    within_rule = [(rules == rule).astype(float) for rule in sorted(set(rules))]
    found: dict[_Contrast, dict[str, Effect]] = {contrast: {} for contrast in contrasts}
    for goal in objectives(front):
        values = np.array([goal.of_trial(trial) for trial in trials])
        if goal.is_quality:
            values += _difficulties(folder, front, trials)
        effects = _effects(goal, values, contrasts, within_rule)
        largest = max((abs(effect.size) for effect in effects.values()), default=0)
        for contrast, effect in effects.items():
            found[contrast][goal.name] = replace(effect, share=abs(effect.size) / max(largest, 1e-6))
    changes = [
        Change(one.setting, one.before, one.after, (int(one.is_before.sum()), int(one.is_after.sum())), own)
        for one, own in found.items()
        if own
    ]
    return sorted(changes, key=lambda change: -max(one.strength for one in change.effects.values()))


def _difficulties(folder: SweepFolder, front: Front, trials: Sequence[Trial]) -> list[float]:
    """How far the baseline falls below its mean on the items of each trial, which may have run only a few."""
    baseline = folder.outputs(front.baseline.trial, "search")
    examples = {trial.stopped_at: trial.trial for trial in trials if trial.stopped_at}

    @cache
    def difficulty(stopped_at: int | None) -> float:
        if not stopped_at:
            return 0
        items = {output.item for output in folder.outputs(examples[stopped_at], "search")}
        scores = [output.scores["quality"] for output in baseline if output.item in items]
        return fmean(output.scores["quality"] for output in baseline) - fmean(scores) if scores else 0

    return [difficulty(trial.stopped_at) for trial in trials]


def _contrasts(name: str, settings: Sequence[Mapping[str, Any]], usual: Any) -> list[_Contrast]:
    values = {index: own[name] for index, own in enumerate(settings) if name in own}
    is_numeric = all(type(value) in (int, float) and math.isfinite(value) for value in values.values())
    if is_numeric and len(set(values.values())) > _MOST_CHOICES:
        middle = median_low(sorted(set(values.values())))
        halves = {True: [x for x in values.values() if x <= middle]}
        halves[False] = [x for x in values.values() if x > middle]
        names = {is_low: f"about {median(half):.3g}" for is_low, half in halves.items()}
        groups = {index: names[value <= middle] for index, value in values.items()}
        reference = names[True]
    else:
        groups = {index: _word(value) for index, value in values.items()}
        counts = Counter(groups.values())
        reference = _word(usual) if counts[_word(usual)] >= FEWEST_TRIALS else counts.most_common(1)[0][0]
    members = {
        group: np.array([groups.get(index) == group for index in range(len(settings))], float)
        for group, count in Counter(groups.values()).items()
        if count >= FEWEST_TRIALS
    }
    others = [group for group in members if group != reference and reference in members]
    has = np.array([index in values for index in range(len(settings))], float)
    centred = {group: members[group] - has * members[group].sum() / has.sum() for group in others}
    return [_Contrast(name, reference, one, members[reference], members[one], centred[one]) for one in others]


def _move_together(one: _Contrast, other: _Contrast) -> bool:
    """Whether two settings split the trials alike, so that neither can be given the credit."""
    return one is not other and np.allclose(
        abs(one.centred @ other.centred), [x.centred @ x.centred for x in (one, other)]
    )


def _word(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _effects(
    goal: Objective, values: _Column, contrasts: Sequence[_Contrast], within_rule: Sequence[_Column]
) -> dict[_Contrast, Effect]:
    is_ratio = (goal.is_cost or goal.sign == 1) and bool((values > 0).all())
    values = np.log(values) if is_ratio else values

    def estimates(fixed: Sequence[_Contrast]) -> dict[_Contrast, Effect]:
        found = {}
        for one in contrasts:
            columns = [other.centred for other in fixed if other.setting != one.setting]
            fit = _fit(values, one, within_rule, columns)
            if fit:
                found[one] = Effect(goal, *fit, is_ratio)
        return found

    fixed: list[_Contrast] = []
    while True:
        found = estimates(fixed)
        clear = [one for one in found if one not in fixed and found[one].strength > 1]
        if not clear or len(fixed) == _HELD_FIXED:
            return found
        fixed.append(max(clear, key=lambda one: found[one].strength))


def _fit(
    values: _Column, contrast: _Contrast, within_rule: Sequence[_Column], others: Sequence[_Column]
) -> tuple[float, float] | None:
    """The effect's size and strength, with as many of `others` held fixed as the trials allow.

    It is unclear if they changed along with it. Whether it is None does not depend on `values` or `others`.
    """
    rows = (contrast.is_before + contrast.is_after) > 0
    both = np.column_stack([contrast.is_after, values])[rows]
    spare = int(rows.sum()) - sum(bool(rule[rows].any()) for rule in within_rule) - 1 - _LEAST_FREEDOM
    alone = _slope(both, np.column_stack(within_rule)[rows]) if spare >= 0 else None
    if alone is None:
        return None
    return _slope(both, np.column_stack([*within_rule, *others[:spare]])[rows]) or (alone[0], 0)


def _slope(both: _Column, held: _Column) -> tuple[float, float] | None:
    """Of the second column of `both` on the first, and its strength. None if `held` explains the first."""
    weights, _, rank, _ = np.linalg.lstsq(held, both, rcond=None)
    changed, outcome = (both - held @ weights).T
    freedom, spread = int(len(both) - rank - 1), float(changed @ changed)
    if spread < 0.49:  # One pair of trials that differ in this setting alone would give 0.5.
        return None
    size = float(changed @ outcome / spread)
    error = math.sqrt(float(np.sum((outcome - size * changed) ** 2)) / freedom / spread)
    return size, abs(size) / max(float(stdtrit(freedom, 0.975)) * error, 1e-9)

"""The steering methods. Each adds, after one layer, a weighted sum of its attributes' directions."""

from collections.abc import Mapping
from typing import ClassVar, Literal

import numpy as np

from maskfront.methods import (
    Canvas,
    Choice,
    Chosen,
    Needs,
    Nudge,
    Part,
    Range,
    Steering,
    Timetable,
    parameter,
)
from maskfront_workloads.steering.features import Array, effectiveness_ratios
from maskfront_workloads.steering.learnt import KIND, MOST_FEATURES, USUAL_FEATURES, Aim, Learnt
from maskfront_workloads.steering.schedule import progress_bin, weights


class _Directions(Steering):
    strength: float = parameter(
        4.0,
        "the size of the push, in units of the gap between the corpora",
        search=Range(0.5, 32, "log"),
        ge=0,
        allow_inf_nan=False,
    )

    mechanisms = ("steered_steps",)
    _layer: int
    _push_JD: Array

    @property
    def needs(self) -> Needs:
        return Needs(part=KIND)

    @property
    def idle(self) -> bool:
        return self.strength == 0

    def objection(self, part: Part) -> str | None:
        return Learnt.of(part).objection(self.attributes)

    def start(self, canvas: Canvas) -> None:
        assert canvas.steering_part, "the engine admits no request without its part"
        learnt, aims = Learnt.of(canvas.steering_part), self._aims(canvas.steering_part)
        push_JD = sum(
            np.outer(weights_J, self._direction(learnt, aims[attribute]))
            for attribute, weights_J in self._weights(aims).items()
        )
        self._layer, self._push_JD = learnt.layer, np.asarray(self.strength * push_JD, np.float32)

    def nudge(self, canvas: Canvas) -> Nudge | None:
        visible = len(canvas.visible_in(canvas.generated))
        push_D = self._push_JD[progress_bin(visible, len(canvas.generated), len(self._push_JD))]
        if not push_D.any():
            return None
        canvas.count("steered_steps")
        return Nudge(self._layer, push_D)

    def timetables(self, part: Part) -> dict[str, Timetable]:
        aims = self._aims(part) if self.attributes else {}
        return {
            attribute: Timetable(aim.commitment_J.tolist(), self._schedule(aim).tolist())
            for attribute, aim in aims.items()
        }

    def _aims(self, part: Part) -> Mapping[str, Aim]:
        count, suppress = self._selection()
        key = (*self.attributes.items(), count, suppress)
        return part.built(key, lambda: Learnt.of(part).aims(self.attributes, count, suppress=suppress))

    def _selection(self) -> tuple[int, bool]:
        return USUAL_FEATURES, True

    def _weights(self, aims: Mapping[str, Aim]) -> dict[str, Array]:
        return {attribute: self._schedule(aim) for attribute, aim in aims.items()}

    def _schedule(self, aim: Aim) -> Array:
        return np.ones_like(aim.commitment_J)

    def _direction(self, learnt: Learnt, aim: Aim) -> Array:
        return aim.direction_D


def _is_adaptive(chosen: Chosen) -> bool:
    return bool(chosen["schedule"] == "adaptive")


class Sae(_Directions):
    """Pushes the features that tell the target apart, in the steps in which they form."""

    schedule: Literal["adaptive", "uniform"] = parameter(
        "adaptive",
        "`uniform` is the baseline that pushes every attribute alike at every step",
        search=Choice("adaptive", "uniform"),
    )
    n_features: int = parameter(
        USUAL_FEATURES, "features for each attribute", search=Range(5, 100, "log"), ge=1, le=MOST_FEATURES
    )
    suppress: bool = parameter(
        True, "also push down the features that speak against the target", search=Choice(True, False)
    )
    w_min: float = parameter(
        0.05, "weights below this are set to 0", search=Range(0, 0.3), when=_is_adaptive, ge=0, le=1
    )
    r_min: float = parameter(
        0.1, "the floor of the effectiveness ratio; 1 turns the ratio off", when=_is_adaptive, gt=0, le=1
    )
    energy: bool = parameter(
        False, "rescale the weights to the uniform schedule's mean square", when=_is_adaptive
    )

    def legacy_note(self, part: Part | None) -> str | None:
        if part is None or self.schedule == "uniform":
            return None
        if Learnt.of(part).profile == "variance" or "profile" in part.config["settings"]:
            return None  # It is corrected, or its fit asked for `profile=growth`.
        return (
            "this steering part's adaptive schedule follows the growth of its features, as in release 0.1.0, "
            "which can push at the wrong steps. For the corrected form, run `maskfront fit steering` again."
        )

    def _selection(self) -> tuple[int, bool]:
        return self.n_features, self.suppress

    def _weights(self, aims: Mapping[str, Aim]) -> dict[str, Array]:
        floor = self.r_min if self.schedule == "adaptive" else 1
        ratios = effectiveness_ratios({attribute: aim.effect for attribute, aim in aims.items()}, floor)
        return {attribute: self._schedule(aim) / ratios[attribute] for attribute, aim in aims.items()}

    def _schedule(self, aim: Aim) -> Array:
        if self.schedule == "uniform":
            return super()._schedule(aim)
        return weights(aim.emphasis_J, self.w_min, energy=self.energy)


class _Baseline(_Directions):
    """A direction from the texts' mean activations, as long as the features' direction, at every step."""

    unit_vectors: ClassVar[str]

    def _direction(self, learnt: Learnt, aim: Aim) -> Array:
        return getattr(learnt, self.unit_vectors)[aim.row] * np.linalg.norm(aim.direction_D)


class Contrastive(_Baseline):
    """The target corpus's mean minus the contrast corpus's."""

    unit_vectors = "contrastive_TD"


class Probe(_Baseline):
    """The weights of a logistic regression that separates the corpora."""

    unit_vectors = "probe_TD"


class Pca(_Baseline):
    """The first principal axis of both corpora, pointing at the target."""

    unit_vectors = "pca_TD"

"""The layout of a steering part, and the directions that follow from it.

Each class of each attribute is a *target*, contrasted with the attribute's other classes. Selection waits
for the recipe, because it depends on which attributes are steered together. So the part keeps every feature
that could be selected, and numbers them anew.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from maskfront.errors import suggest
from maskfront.methods import Part
from maskfront_workloads.steering.features import Array, select
from maskfront_workloads.steering.schedule import commitment, variance_shares

KIND = "steering"
USUAL_FEATURES, MOST_FEATURES = 20, 100


@dataclass(frozen=True)
class Aim:
    """The features selected for one target."""

    row: int
    columns_ND: Array
    gaps_N: Array
    effect: float
    """Their mean |d|."""
    commitment_J: Array
    """The share of the attribute that forms in each bin."""
    emphasis_J: Array
    """What the adaptive weights are proportional to."""

    @property
    def direction_D(self) -> Array:
        return self.gaps_N @ self.columns_ND


@dataclass(frozen=True)
class Learnt:
    """Shape suffixes: T targets, F features kept, D width, J bins of progress."""

    layer: int
    classes: Mapping[str, Sequence[str]]
    """By attribute. Read in order, they are the targets."""
    columns_FD: Array
    gaps_TF: Array
    effects_TF: Array
    activation_JF: Array
    """The mean over unsteered samples and their generated positions."""
    contrastive_TD: Array
    probe_TD: Array
    pca_TD: Array
    variance_TJ: Array | None = None
    """Of a step's change in the target's reading. Without it, profiles follow the activation's growth."""

    @classmethod
    def of(cls, part: Part) -> Self:
        arrays = {name: part.tensors[key] for name, key in _ARRAYS.items() if key in part.tensors}
        return cls(part.config["layer"], dict(part.config["classes"]), **arrays)

    @property
    def tensors(self) -> dict[str, Array]:
        arrays = {key: getattr(self, name) for name, key in _ARRAYS.items()}
        return {key: array.astype("float32") for key, array in arrays.items() if array is not None}

    @property
    def profile(self) -> str:
        """The fitter's setting that gives such a part."""
        return "growth" if self.variance_TJ is None else "variance"

    @property
    def config(self) -> dict[str, Any]:
        return {"layer": self.layer, "classes": [[name, list(some)] for name, some in self.classes.items()]}

    @property
    def targets(self) -> list[tuple[str, str]]:
        return [(attribute, name) for attribute, names in self.classes.items() for name in names]

    def objection(self, targets: Mapping[str, str]) -> str | None:
        for attribute, name in targets.items():
            if attribute not in self.classes:
                return f"the steering part has no attribute '{attribute}'. {suggest(attribute, self.classes)}"
            if name not in (known := self.classes[attribute]):
                return f"the attribute '{attribute}' has no class '{name}'. {suggest(name, known)}"
        return None

    def aims(
        self, targets: Mapping[str, str], count: int = USUAL_FEATURES, *, suppress: bool = True
    ) -> dict[str, Aim]:
        """By attribute, for targets steered together. `suppress` admits features that oppose them."""
        rows = {attribute: self.targets.index((attribute, name)) for attribute, name in targets.items()}
        effects_TF = self.effects_TF if suppress else self.effects_TF.clip(min=0)
        chosen = select({attribute: effects_TF[row] for attribute, row in rows.items()}, count)
        return {
            name: self._configure_scheduler(rows[name], some, effects_TF[rows[name], some])
            for name, some in chosen.items()
        }

    def _configure_scheduler(self, row: int, features: Array, effects: Array) -> Aim:
        if self.variance_TJ is None:
            # The sum has the same commitment as the mean, and is defined where no feature favours the target.
            activation_J = self.activation_JF[:, features[effects > 0]].sum(1, dtype="float64")
            commitment_J = emphasis_J = commitment(activation_J)
        else:
            commitment_J = variance_shares(self.variance_TJ[row].astype("float64"))
            # Control saturates: proportional weights overshoot at the peak, and miss samples that form late.
            emphasis_J = commitment_J**0.5
        return Aim(
            row=row,
            columns_ND=self.columns_FD[features],
            gaps_N=self.gaps_TF[row, features] * (effects != 0),
            effect=float(abs(effects).mean()),
            commitment_J=commitment_J,
            emphasis_J=emphasis_J,
        )


_ARRAYS = {field.name: field.name.rpartition("_")[0] for field in fields(Learnt) if "_" in field.name}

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
from maskfront_workloads.steering.schedule import commitment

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

    @classmethod
    def of(cls, part: Part) -> Self:
        arrays = {name: part.tensors[key] for name, key in _ARRAYS.items()}
        return cls(part.config["layer"], dict(part.config["classes"]), **arrays)

    @property
    def tensors(self) -> dict[str, Array]:
        return {key: getattr(self, name).astype("float32") for name, key in _ARRAYS.items()}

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
            name: self._aim(rows[name], some, effects_TF[rows[name], some]) for name, some in chosen.items()
        }

    def _aim(self, row: int, features: Array, effects: Array) -> Aim:
        # The sum has the same commitment as the mean, and is defined where no feature favours the target.
        activation_J = self.activation_JF[:, features[effects > 0]].sum(1, dtype="float64")
        return Aim(
            row=row,
            columns_ND=self.columns_FD[features],
            gaps_N=self.gaps_TF[row, features] * (effects != 0),
            effect=float(abs(effects).mean()),
            commitment_J=commitment(activation_J),
        )


_ARRAYS = {field.name: field.name.rpartition("_")[0] for field in fields(Learnt) if "_" in field.name}

"""Plans every sweep of a study before Ray starts, so that what cannot run is known at once."""

import json
import re
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from maskfront.backbones.description import describe
from maskfront.config.spec import SEARCH_KEYS, Spec
from maskfront.errors import UserError
from maskfront.evaluation.splits import Case
from maskfront.fingerprints import fingerprint
from maskfront.methods import Recipe
from maskfront.storage.home import home
from maskfront.studies.folder import DamagedStudy, StudyFolder
from maskfront.studies.result import Cell, StudyResult
from maskfront.studies.spec import CellSpec, StudySpec
from maskfront.sweeps.planning.location import checked_location
from maskfront.sweeps.planning.plan import Plan
from maskfront.sweeps.planning.planner import make_plan
from maskfront.user_code import pins

_OF_ANY_MODEL = ("length", "temperature", "top_p", "stop_at_eos", "forbid_eos")
"""The keys of a baseline that also mean something to a causal LM."""
_NOT_FOR_A_CAUSAL_LM = (*SEARCH_KEYS, "callbacks", "fit", "target")
_LONGEST_SLUG = 28


@dataclass
class PlannedCell:
    record: Cell
    plan: Plan | None
    """None if it cannot run. The record says why."""
    informed_by: set[str] = field(default_factory=set)
    """The keys of the items that it searched or fitted a part on, or that any sweep it started from did."""

    def note_fits(self) -> None:
        """Add the spare items that its parts were fitted on. Another task may hold out the same rows."""
        assert self.plan
        fitted = {item for part in self.plan.parts.values() for item in part.items}
        self.informed_by |= item_keys(case for case in self.plan.items.spare if case.id in fitted)


@dataclass
class StudyPlan:
    spec: StudySpec
    folder: StudyFolder
    result: StudyResult
    cells: list[PlannedCell]

    def of_model(self, model: str) -> list[PlannedCell]:
        return [cell for cell in self.cells if cell.record.model == model]

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(cell.record.model for cell in self.cells))

    def transfer_cells(self, model: str) -> list[PlannedCell]:
        """The cells whose winners are tried on each other's tasks: the first seed's, or none."""
        own = self.of_model(model)
        cells = [cell for cell in own if cell.record.seed == own[0].record.seed]
        plans = [cell.plan for cell in cells if cell.plan]
        can_run = all(plan.items.holdout and plan.spec.recommend == "fastest" for plan in plans)
        is_wanted = self.spec.settings.transfer is not False and not own[0].record.is_autoregressive
        return cells if is_wanted and can_run and len(cells) > 1 else []


def plan_study(spec: StudySpec, out: Path | str | None) -> StudyPlan:
    """A cell that is refused is recorded as failed. If all are, so is the study."""
    folder, stored = StudyFolder(checked_location(out) or _default_location(spec)), None
    with suppress(DamagedStudy):
        stored = folder.stored()
    result = StudyResult(
        name=spec.name, folder=folder.location, cells=_records(spec.cells, stored), paper=spec.settings.paper
    )
    result.id = stored.id if stored else result.id
    pins.pinned.clear()
    with warnings.catch_warnings(record=True, action="always") as caught:
        cells = [
            _plan_cell(one, record, result) for one, record in zip(spec.cells, result.cells, strict=True)
        ]
    for message in {str(one.message): one.message for one in caught}.values():  # Seeds repeat each other's.
        warnings.warn(message, stacklevel=2)
    if not any(cell.plan for cell in cells):
        raise UserError(f"{result.cells[0].title}: {result.cells[0].error}")
    if spec.settings.transfer and any(cell.plan and not cell.plan.items.holdout for cell in cells):
        raise UserError("study.transfer: it needs held-out items on every task. Hold some out, or remove it.")
    return StudyPlan(spec, folder, result, cells)


def plan_beside_others(spec: Spec, location: str, recipes: Sequence[Recipe] | None = None) -> Plan:
    """As `make_plan`, but the user's code that earlier plans have hashed stays pinned, for shared workers."""
    pinned = dict(pins.pinned)
    try:
        plan = make_plan(spec, location, recipes)
        plan.sources  # noqa: B018  # Reading it pins this plan's code.
        return plan
    finally:
        pins.pinned.update(pinned)


def respecified(spec: Spec, without: Collection[str], **changes: Any) -> Spec:
    given = {key: getattr(spec, key) for key in spec.model_fields_set if key not in without}
    return Spec(**given | changes)


def sweep_name(study: str, folder: str) -> str:
    return f"{study[: 99 - len(folder)]}-{folder}"


def item_keys(cases: Iterable[Case]) -> set[str]:
    """What identifies items across tasks: the prompt, and the file's row, whatever the shots."""
    return {key for case in cases for key in (case.id, case.item.place) if key}


def _default_location(spec: StudySpec) -> Path:
    """Named after the first sweep, so that a study whose lists have grown finds it again."""
    first = spec.cells[0].spec
    return home() / "studies" / f"{spec.name}-{fingerprint(_key(first), first.items.search, first.dtype)[:8]}"


def _key(spec: Spec) -> str:
    return fingerprint(spec.model, spec.task.as_dict(), spec.seed)


def _records(specs: Sequence[CellSpec], stored: StudyResult | None) -> list[Cell]:
    """A cell keeps the folder that it had under its labels, or else under its settings."""
    cells = [
        Cell(model=one.model, task=one.task, seed=one.spec.seed, folder="", key=_key(one.spec))
        for one in specs
    ]
    earlier = list(stored.cells) if stored else []
    for names in (("title", "key"), ("key",), ("title",)):
        for cell in (one for one in cells if not one.folder):
            same = [
                one for one in earlier if all(getattr(one, name) == getattr(cell, name) for name in names)
            ]
            if same:
                cell.folder, cell.start_from = same[0].folder, same[0].start_from
                earlier.remove(same[0])
    taken = {cell.folder.casefold() for cell in (*cells, *earlier)}
    for cell in (one for one in cells if not one.folder):
        cell.folder = f"{_slug(cell.model)}_{_slug(cell.task)}_seed{cell.seed}"
        if cell.folder.casefold() in taken:
            cell.folder += f"-{fingerprint(cell.title)[:6]}"
        taken.add(cell.folder.casefold())
    return cells


def _slug(label: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", label))[:_LONGEST_SLUG] or "x"


def _plan_cell(cell: CellSpec, record: Cell, study: StudyResult) -> PlannedCell:
    spec = cell.spec.model_copy(update={"name": sweep_name(study.name, record.folder)})
    try:
        record.is_autoregressive = describe(spec.model).info.paradigm == "autoregressive"
        if record.is_autoregressive and "space" not in cell.model_overrides:
            _warn_of_unused(cell)
            spec = _for_a_causal_lm(spec)
        plan = plan_beside_others(spec, study.location_of(record.folder))
    except UserError as error:
        record.state, record.error = "failed", str(error)
        return PlannedCell(record, None)
    record.state = "finished" if _is_finished(plan) else "waiting"
    return PlannedCell(record, plan, item_keys(plan.items.search) | plan.start.searched())


def _is_finished(plan: Plan) -> bool:
    stored = plan.folder.manifest()
    return bool(stored and stored.concluded and stored.spec == json.loads(json.dumps(plan.spec.as_dict())))


def _warn_of_unused(cell: CellSpec) -> None:
    """Of keys that were given for this causal LM alone, and that it has no use for."""
    own = {key: value for key, value in cell.model_overrides.items() if value is not None}
    unused = [key for key in own if key in _NOT_FOR_A_CAUSAL_LM]
    if isinstance(baseline := own.get("baseline"), Mapping):
        unused += [f"baseline.{key}" for key in baseline if key not in _OF_ANY_MODEL]
    if unused:
        warnings.warn(
            f"{cell.model} is a causal LM, which is not searched, so it leaves out its {', '.join(unused)}. "
            "To treat it as any other model, give it a `space` under its `with`.",
            stacklevel=2,
        )


def _for_a_causal_lm(spec: Spec) -> Spec:
    """It has nothing to search, so it only decodes the others' items, to the same length."""
    shared = spec.baseline_recipe()
    baseline = Recipe(**{key: getattr(shared, key) for key in _OF_ANY_MODEL})
    return respecified(
        spec,
        _NOT_FOR_A_CAUSAL_LM,
        baseline=baseline,
        space={"rule": [baseline.rule.name]},
        aim="front",
        budget={"trials": 1},
    )

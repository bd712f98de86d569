"""Reads a spec that lists models, tasks or seeds, and expands it into the spec of each sweep."""

import json
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pydantic

from maskfront.config.settings import Document, KeyPath, Settings
from maskfront.config.spec import STUDY_AXES, Spec, parse_spec, read_document, study_key
from maskfront.errors import UserError, suggest
from maskfront.tasks.task import task_class

_MOST_SWEEPS = 1000
_LONGEST_LABEL = 80
_NOT_OVERRIDABLE = ("name", "model", "seed", "study")


class PaperFigure(Settings):
    """One entry of a paper's table."""

    model: str
    task: str
    method: str
    """As the study's tables name it, such as `baseline` or `quota+focore`."""
    quality: float | None = pydantic.Field(None, ge=0, le=1)
    speedup: float | None = pydantic.Field(None, gt=0)
    steps: float | None = pydantic.Field(None, gt=0)
    latency_s: float | None = pydantic.Field(None, gt=0)


class Paper(Settings):
    """Figures that others reported. They are shown beside the study's own, and enter no test."""

    source: str = pydantic.Field(min_length=1)
    note: str = ""
    figures: tuple[PaperFigure, ...] = ()


class StudySettings(Settings):
    """The spec's `study`."""

    warm_start: bool = True
    transfer: bool | None = None
    """By default it is on wherever it can run."""
    paper: Paper | None = None


class _StudyKeys(Settings):
    study: StudySettings = StudySettings()


@dataclass(frozen=True)
class CellSpec:
    """One sweep of a study."""

    model: str
    task: str
    """Both as the tables name them."""
    spec: Spec
    model_overrides: Mapping[str, Any]
    """The model's `with`."""


@dataclass(frozen=True)
class StudySpec:
    name: str
    cells: list[CellSpec]
    """In the order that they run: by model, then seed, then task."""
    settings: StudySettings


@dataclass(frozen=True)
class _Entry:
    """An element of `model`, `task` or `seed`."""

    value: Any
    path: KeyPath
    label: str | None
    overrides: Mapping[str, Any]


def read_sweep_or_study(
    source: str | Path | Mapping[str, Any], overrides: Sequence[str] = ()
) -> Spec | StudySpec:
    document = read_document(source)
    for_cells = []
    for assignment in overrides:
        key = assignment.partition("=")[0].strip()
        if not (key.startswith("task.") and study_key(document)):
            document.override(assignment)
            if key.partition(".")[0] in (*STUDY_AXES, "study"):
                continue
        for_cells.append(assignment)  # Applied last, so that they also win over a `with`.
    return _expand(document, for_cells) if study_key(document) else parse_spec(document)


def _expand(document: Document, overrides: Sequence[str]) -> StudySpec:
    own = {"study": document.data.get("study") or {}}
    settings = Document(own, document.origin, document.places).parse_as(_StudyKeys).study
    models, seeds = _entries(document, document.data, ("model",)), _seeds(document)
    cells, unused = list[CellSpec](), set(overrides)
    for model, model_label in zip(models, _labels(document, models), strict=True):
        has_tasks = "task" in model.overrides
        path = (*model.path, "with", "task") if has_tasks else ("task",)
        tasks = _entries(document, model.overrides if has_tasks else document.data, path)
        if len(cells) + len(seeds) * len(tasks) > _MOST_SWEEPS:
            raise UserError(f"{document.origin}: it has over {_MOST_SWEEPS:,} sweeps. Split the study.")
        for seed in seeds:
            for task, task_label in zip(tasks, _labels(document, tasks), strict=True):
                cell = _cell_document(document, model, task, seed)
                unused -= {one for one in overrides if _override(cell, one, task_label)}
                cells.append(CellSpec(model_label, task_label, cell.parse_as(Spec), model.overrides))
    for assignment in sorted(unused):
        known = {name for cell in cells for name in (cell.task, *type(cell.spec.task).model_fields)}
        key = re.split(r"[.=]", assignment)[1]
        raise UserError(f"--set {assignment}: no task has the key or the name '{key}'. {suggest(key, known)}")
    _check(document, settings, cells)
    return StudySpec(cells[0].spec.name, cells, settings)


def _listed(document: Document, holder: Mapping[str, Any], path: KeyPath) -> Iterator[tuple[Any, KeyPath]]:
    given = holder.get(str(path[-1]))
    if not isinstance(given, list | tuple):
        yield given, path
    elif not given:
        raise document.error("the list is empty. Give at least one.", path)
    else:
        yield from ((value, (*path, index)) for index, value in enumerate(given))


def _seeds(document: Document) -> list[_Entry]:
    seeds = [_Entry(*one, None, {}) for one in _listed(document, {"seed": 0, **document.data}, ("seed",))]
    for index, seed in enumerate(seeds):
        if any(seed.value == earlier.value for earlier in seeds[:index]):
            raise document.error(f"the seed {seed.value} is given twice. Remove one.", seed.path)
    return seeds


def _entries(document: Document, holder: Mapping[str, Any], path: KeyPath) -> list[_Entry]:
    if holder.get(str(path[-1])) is None:
        if (plural := f"{path[-1]}s") in holder:
            raise document.error(f"unknown key. Did you mean '{path[-1]}'?", (*path[:-1], plural))
        raise document.error("this key is required. Add it.", path)
    return [_entry(document, value, at, path[-1] == "model") for value, at in _listed(document, holder, path)]


def _entry(document: Document, given: Any, path: KeyPath, is_model: bool) -> _Entry:
    if not isinstance(given, Mapping):
        return _Entry(given, path, None, {})
    value = dict(given)
    label, overrides = value.pop("as", None), value.pop("with", {})
    if label is not None and not (isinstance(label, str) and 0 < len(label.strip()) <= _LONGEST_LABEL):
        raise document.error(f"should be a text of 1 to {_LONGEST_LABEL} characters.", (*path, "as"))
    if not isinstance(overrides, Mapping):
        raise document.error("should be a mapping of a spec's keys to values.", (*path, "with"))
    for key in overrides:
        if key in _NOT_OVERRIDABLE or (key == "task" and not is_model):
            raise document.error("cannot differ within a study's entry. Remove it.", (*path, "with", key))
    if not is_model:
        return _Entry(value, path, label, overrides)
    for key in value.keys() - {"name"}:
        raise document.error("a model has only `name`, `as` and `with`. Move it under `with`.", (*path, key))
    if "name" not in value:
        raise document.error("this key is required. Add it.", (*path, "name"))
    return _Entry(value["name"], path, label, overrides)


def _labels(document: Document, entries: Sequence[_Entry]) -> list[str]:
    defaults = distinct_names([entry.value for entry in entries])
    labels = [entry.label or default for entry, default in zip(entries, defaults, strict=True)]
    for index, label in enumerate(labels):
        if label in labels[:index]:
            raise document.error(
                f"two entries are called '{label}'. Remove one, or tell them apart with `as`.",
                entries[index].path,
            )
    return labels


def distinct_names(values: Sequence[Any]) -> list[str]:
    """Short names for models or tasks. Those that share one get the settings, or the path, that differ."""
    given = [dict(value) if isinstance(value, Mapping) else {"name": value} for value in values]
    short = [Path(str(one.get("name"))).name for one in given]
    names = []
    for name, own in zip(short, given, strict=True):
        alike = [other for other_name, other in zip(short, given, strict=True) if other_name == name]
        differing = [key for key in own if any(other.get(key) != own[key] for other in alike)]
        if "name" in differing:
            names.append(str(own["name"]))
        else:
            names.append(" ".join([name, *(_setting(key, own[key], alike) for key in differing)]))
    return names


def _setting(key: str, value: Any, alike: Sequence[Mapping[str, Any]]) -> str:
    """A number needs its key to be understood. A file needs only its name, unless another has it too."""
    if isinstance(value, str):
        namesakes = {
            one[key]
            for one in alike
            if isinstance(one.get(key), str) and Path(one[key]).name == Path(value).name
        }
        return Path(value).name if len(namesakes) == 1 else value
    if isinstance(value, list | tuple) and all(isinstance(one, str) for one in value):
        return "+".join(value)
    return f"{key}={json.dumps(value, default=str, ensure_ascii=False)}"


def _cell_document(document: Document, model: _Entry, task: _Entry, seed: _Entry) -> Document:
    """The shared keys under those of the model's `with` and the task's, each with its line in the file."""
    data = {key: value for key, value in document.data.items() if key != "study"}
    places = {
        path: place for path, place in document.places.items() if path[:1] and path[0] not in STUDY_AXES
    }

    def move_places(source: KeyPath, target: KeyPath) -> None:
        for path, place in document.places.items():
            if path == source[: len(path)]:  # From `--set`, a whole list has one place.
                places[target] = place
            elif path[: len(source)] == source:
                places[(*target, *path[len(source) :])] = place

    for entry in (model, task):
        for key, value in entry.overrides.items():
            shared = data.pop(key, None)
            if value is not None:
                is_merged = isinstance(shared, Mapping) and isinstance(value, Mapping)
                data[key] = {**shared, **value} if is_merged else value
            if key != "task":
                move_places((*entry.path, "with", key), (key,))
    for key, entry in zip(STUDY_AXES, (model, task, seed), strict=True):
        data[key] = entry.value
        move_places(entry.path, (key,))
    return Document(data, document.origin, places, document.folder)


def _override(cell: Document, assignment: str, task_label: str) -> bool:
    """Apply an assignment, unless it is for another task. Returns whether it was applied."""
    if not assignment.startswith("task."):
        cell.override(assignment)
    elif assignment.startswith(f"task.{task_label}."):
        cell.override("task." + assignment.removeprefix(f"task.{task_label}."))
    elif re.split(r"[.=]", assignment)[1].strip() in _task_keys(cell.data["task"]):
        cell.override(assignment)
    else:
        return False
    return True


def _task_keys(task: Any) -> set[str]:
    try:
        return set(task_class(str(task.get("name") if isinstance(task, Mapping) else task)).model_fields)
    except (ValueError, UserError):  # Parsing the spec then says so, with the line.
        return set()


def _check(document: Document, settings: StudySettings, cells: Sequence[CellSpec]) -> None:
    if settings.transfer and any(cell.spec.recommend == "best" for cell in cells):
        raise document.error(
            "it seeks the fastest recipe for all tasks, so it needs `recommend: fastest`. Leave it out.",
            ("study", "transfer"),
        )
    pairs = {(cell.model, cell.task) for cell in cells}
    if settings.transfer and len(pairs) == len({model for model, _ in pairs}):
        raise document.error("it needs a model with two or more tasks. Leave it out.", ("study", "transfer"))
    figures = settings.paper.figures if settings.paper else ()
    quoted = [(one.model, one.task, one.method) for one in figures]
    for index, entry in enumerate(quoted):
        if entry in quoted[:index]:
            raise document.error(
                "an earlier entry has this model, task and method. Put their figures in one.",
                ("study", "paper", "figures", index),
            )
    if absent := sorted({(one.model, one.task) for one in figures} - pairs):
        listed = "; ".join(f"{model} on {task}" for model, task in absent)
        warnings.warn(
            f"study.paper.figures: the study has no sweep of {listed}, so those figures are not shown. They "
            "must name models and tasks as `as` does.",
            stacklevel=2,
        )

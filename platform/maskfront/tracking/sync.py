"""Mirrors a sweep folder to MLflow: a parent run for the sweep and a child for each trial.

The sweep reads nothing back, so a tracking server that is down costs nothing. The next sync catches up.
"""

import hashlib
import json
import math
import os
import re
import socket
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from maskfront.errors import UserError
from maskfront.fingerprints import fingerprint
from maskfront.records.folder import SweepFolder
from maskfront.records.front import Front, Point
from maskfront.records.manifest import Manifest, Membership
from maskfront.records.rows import Trial
from maskfront.storage import locations
from maskfront.tracking.client import client_class, connect, experiment_id, log, tracking_uri
from maskfront.tracking.pages import as_description, front_path
from maskfront.tracking.params import as_params, flatten

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

_SWEEP, _TRIAL, _STATE, _FRONT = (f"maskfront.{tag}" for tag in ("sweep", "trial", "state", "front"))
_STUDY = "maskfront.study"
_FOLDER = "maskfront.folder"
"""`HOST:LOCATION` of the folder that a parent run mirrors. Copies of a folder share the sweep's id."""
_RESULT = "maskfront.result"
"""A hash of the front that a parent run shows. It is empty while the run is being updated."""
_PARENT = "mlflow.parentRunId"
_PAGE = 200
_MEASURED = re.compile(
    r"(recommended\.)?(final_quality|latency_s|latency_p95_s|speedup|throughput_rps|under_load_\w+)"
)
"""The names of the metrics that only a finalist has."""
_COLOURS = {"recommended": "#0072b2", "confirmed": "#56b4e9", "baseline": "#7a8494"}
_STATUSES = {"complete": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}


def comparison_path(sweep_id: str | None = None, front: Front | None = None) -> str | None:
    """The page that plots the runs of a sweep's front, by default of the sweep that finished last.

    With `front`, None unless MLflow shows that very front.
    """
    client = connect()
    experiments = [found.experiment_id for found in client.search_experiments()]
    query = f"tags.`{_SWEEP}` " + (f"= '{_checked_id(sweep_id)}'" if sweep_id else "!= ''")
    query += f" and tags.`{_RESULT}` = '{_result(front)}'" if front else f" and tags.`{_FRONT}` != ''"
    parents = client.search_runs(experiments, query, max_results=1, order_by=["end_time DESC"])
    return front_path(client, parents[0]) if parents else None


def study_run(client: "MlflowClient", study: Membership) -> str:
    """The id of the run under which a study's sweeps are nested. It is created if need be."""
    experiment, tag = experiment_id(client, study.name), _checked_id(study.id)
    query = f"tags.`{_STUDY}` = '{tag}'"
    found = client.search_runs([experiment], query, max_results=1, order_by=["start_time ASC"])
    return (found[0] if found else client.create_run(experiment, None, {_STUDY: tag}, study.name)).info.run_id


@dataclass(frozen=True)
class _ChildRun:
    run_id: str
    name: str
    params: str | None
    """A hash of its parameters, if it has any yet."""
    state: str | None
    """A hash of its metrics and tags, and its status. None if it may be half written."""
    metrics: Collection[str] = ()
    """Their names."""

    @classmethod
    def of(cls, run: "Run") -> "_ChildRun":
        state, status = run.data.tags.get(_STATE), run.info.status
        params = fingerprint(run.data.params) if run.data.params else None
        is_whole = state and status != "RUNNING"  # The status is written last.
        state = f"{state} {status}" if is_whole else None
        return cls(run.info.run_id, run.info.run_name, params, state, list(run.data.metrics))

    def is_of(self, trial: Trial) -> bool:
        """Whether it has the trial's recipe. After files were lost, a number may go to another."""
        return self.params == fingerprint(_params(trial)) if self.params else self.name == _name(trial)


class MlflowSync:
    """Brings MLflow up to date with a folder. Any call can be repeated, and may raise if MLflow is down."""

    def __init__(
        self,
        folder: SweepFolder,
        manifest: Manifest,
        on_progress: Callable[[], None] = lambda: None,
        location: str | None = None,
    ) -> None:
        """`location` is the URI of which `folder` is a local copy, if it is one."""
        self._folder, self._manifest, self._on_progress = folder, manifest, on_progress
        location = location or folder.location
        self._location = location if locations.is_uri(location) else os.path.realpath(location)
        self._children: dict[int, _ChildRun] | None = None
        self.synced: list[int] = []
        """The numbers of the leading trials that have ended and are in MLflow. Later syncs skip them."""
        self.progress = 0
        """Grows with each answer from MLflow."""

    def warm_up(self) -> None:
        """Do the slow, local part of a first connection, without waiting for another machine."""
        if tracking_uri().startswith("sqlite:"):
            connect()
        else:
            client_class()

    def sync(self, trials: Sequence[Trial], front: Front | None = None) -> None:
        """Write the trials that have ended. With `front`, check every run, and finish the parent."""
        children, self._children = self._children, None  # After a failure, find out again what has arrived.
        trials = list(trials)  # The sweep goes on adding to its own.
        if children is None or front:
            self._client, self.synced = connect(), []
            self._experiment = experiment_id(self._client, (self._manifest.study or self._manifest).name)
            parents = list(self._search(_SWEEP, _checked_id(self._manifest.id)))
            if front and self._is_unchanged_copy(parents, front):
                return
            children = self._open(parents, trials)
        if [trial.trial for trial in trials[: len(self.synced)]] != self.synced:
            self.synced = []
        points = {point.trial: point for point in front.points} if front else {}
        roles = {front.baseline.trial: "baseline", front.recommended.trial: "recommended"} if front else {}
        for index, trial in enumerate(trials[len(self.synced) :], len(self.synced)):
            if trial.trial in children and not children[trial.trial].is_of(trial):
                self._client.delete_run(children.pop(trial.trial).run_id)  # Parameters cannot be changed.
            if trial.status == "running":
                continue
            child = children.get(trial.trial)
            if front or child is None or child.state is None:
                children[trial.trial] = self._write(
                    trial, child, points.get(trial.trial), roles.get(trial.trial)
                )
            if index == len(self.synced):
                self.synced.append(trial.trial)
            self._advance()
        if front:
            for number in children.keys() - {trial.trial for trial in trials}:
                self._client.delete_run(children.pop(number).run_id)
            self._finish(front, [children[number].run_id for number in points])
        self._children = children

    def _advance(self) -> None:
        self.progress += 1
        self._on_progress()

    def _open(self, parents: list["Run"], trials: Sequence[Trial]) -> dict[int, _ChildRun]:
        """Find or create the folder's parent run, and return its children by trial.

        A request to create a run that arrived late may have made a duplicate. The oldest of each stays.
        """
        manifest, client, here = self._manifest, self._client, f"{socket.gethostname()}:{self._location}"
        own = [run.info.run_id for run in parents if run.data.tags.get(_FOLDER) == here]
        moved = (run.info.run_id for run in parents if self._has_moved_here(run, trials))
        parent = own[0] if own else next(moved, None)
        if parent is None:
            tags = {_SWEEP: manifest.id, _FOLDER: here}
            parent = client.create_run(self._experiment, None, tags, manifest.name).info.run_id
        self._parent = parent
        tags = {"model": manifest.model, "task": manifest.task, _FOLDER: here, _RESULT: ""}
        if manifest.study:
            tags[_PARENT] = study_run(client, manifest.study)
        log(client, parent, {}, {}, tags)
        duplicates = [run.info.run_id for one in own[1:] for run in self._search(_PARENT, one)] + own[1:]
        children: dict[int, _ChildRun] = {}
        for number, child in self._children_of(parent):
            if children.setdefault(number, child) is not child:
                duplicates.append(child.run_id)
        for run_id in duplicates:
            client.delete_run(run_id)
        return children

    def _has_moved_here(self, parent: "Run", trials: Sequence[Trial]) -> bool:
        """Whether a parent's folder is no longer where it was, and this one has every trial that it shows."""
        if self._is_of_another_copy(parent):
            return False
        by_number = {trial.trial: trial for trial in trials}
        children = self._children_of(parent.info.run_id)
        return all(number in by_number and child.is_of(by_number[number]) for number, child in children)

    def _is_of_another_copy(self, parent: "Run") -> bool:
        """Whether a parent's folder is another one on this machine, and still holds the sweep."""
        location = parent.data.tags.get(_FOLDER, "").partition(":")[2]
        with suppress(UserError, OSError):
            if Path(location).is_absolute() and os.path.realpath(location) != self._location:
                manifest = SweepFolder(location).manifest()
                return manifest is not None and manifest.id == self._manifest.id
        return False

    def _is_unchanged_copy(self, parents: list["Run"], front: Front) -> bool:
        """Whether this folder has no runs, and those of the one that it was copied from show its front."""
        shown = {run.data.tags.get(_RESULT) for run in parents}
        return _result(front) in shown and all(map(self._is_of_another_copy, parents))

    def _children_of(self, parent: str) -> Iterator[tuple[int, _ChildRun]]:
        for run in self._search(_PARENT, parent):
            if _TRIAL in run.data.tags:  # A user may have nested other runs here.
                yield int(run.data.tags[_TRIAL]), _ChildRun.of(run)

    def _search(self, tag: str, value: str) -> Iterator["Run"]:
        """The runs with this tag, oldest first."""
        query, token = f"tags.`{tag}` = '{value}'", None
        while True:
            page = self._client.search_runs(
                [self._experiment], query, max_results=_PAGE, order_by=["start_time ASC"], page_token=token
            )
            self._advance()
            yield from page
            token = page.token
            if not token:
                return

    def _write(
        self, trial: Trial, child: _ChildRun | None, point: Point | None, role: str | None
    ) -> _ChildRun:
        metrics = trial.figures | {f"mechanism.{name}": count for name, count in trial.mechanisms.items()}
        tags = {
            "origin": trial.origin,
            "reason": (trial.reason or "")[:2000],
            "on_front": str(bool(point)).lower(),
            "verdict": point.verdict if point else "",
            "role": role or "",
        }
        if point:
            metrics |= _measured(point)
            tags["mlflow.runColor"] = _COLOURS.get(role or point.verdict, "#e69f00")
        digest = hashlib.sha256(json.dumps([metrics, tags], sort_keys=True).encode()).hexdigest()[:16]
        status, params = _STATUSES[trial.status], _params(trial)
        if child and child.state == f"{digest} {status}":
            return child
        tags[_STATE] = digest
        if child:
            run_id = child.run_id
        else:  # Its tags go with it, which saves a transaction.
            tags |= {_PARENT: self._parent, _TRIAL: str(trial.trial)}
            run_id, tags = self._client.create_run(self._experiment, None, tags, _name(trial)).info.run_id, {}
        name = f"{_name(trial)} ({role})" if role else _name(trial)
        if name != (child.name if child else _name(trial)):
            tags["mlflow.runName"] = name
        metrics = _withdrawing_stale(metrics, child.metrics if child else ())
        log(self._client, run_id, params, metrics, tags)
        self._client.set_terminated(run_id, status)
        return _ChildRun(run_id, name, fingerprint(params), f"{digest} {status}", list(metrics))

    def _finish(self, front: Front, run_ids: list[str]) -> None:
        tags = {
            _FRONT: json.dumps(run_ids),
            "mlflow.note.content": as_description(front.advice),
            "hardware": front.environment.hardware,
            "dtype": front.environment.dtype,
        }
        metrics = {f"recommended.{name}": value for name, value in _measured(front.recommended).items()}
        metrics = _withdrawing_stale(metrics, self._client.get_run(self._parent).data.metrics)
        log(self._client, self._parent, {}, {"trials": front.trials, **metrics}, tags)
        folder = self._folder.path
        for name in (self._folder.report.name, "front.json", "trials.parquet", "sweep.json"):
            if (folder / name).is_file():
                self._client.log_artifact(self._parent, str(folder / name))
        for path in folder.glob("parts/*.safetensors"):
            self._client.log_artifact(self._parent, str(path), "parts")
        self._client.set_terminated(self._parent)
        self._client.set_tag(self._parent, _RESULT, _result(front))


def _params(trial: Trial) -> dict[str, str]:
    return as_params({"guidance": "none", **flatten(json.loads(trial.recipe))})


def _name(trial: Trial) -> str:
    return f"{trial.trial} {_params(trial)['rule']}"


def _result(front: Front) -> str:
    return fingerprint(front.model_dump(mode="json", exclude={"folder"}))


def _measured(point: Point) -> dict[str, float]:
    measured = {"latency_s": point.latency_s, "latency_p95_s": point.latency_p95_s, "speedup": point.speedup}
    if point.throughput_rps is not None:
        measured["throughput_rps"] = point.throughput_rps
    if point.under_load:
        figures = point.under_load.model_dump(exclude={"curve"}, exclude_none=True)
        measured |= {f"under_load_{name}": float(value) for name, value in figures.items()}
    return {"final_quality": point.quality, **measured}


def _withdrawing_stale(metrics: Mapping[str, float], logged: Collection[str]) -> dict[str, float]:
    """MLflow cannot delete a metric, so a measurement that no longer holds is overwritten with NaN."""
    return {name: math.nan for name in logged if _MEASURED.fullmatch(name)} | dict(metrics)


def _checked_id(sweep_id: str) -> str:
    """Make an id safe for a query. It comes from a file that users can edit."""
    return re.sub(r"\W", "", sweep_id)

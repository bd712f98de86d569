"""MLflow mirrors the sweep folder: a parent run for the sweep and a child for each trial.

Nothing is read back from it, so a tracking server that is down costs nothing. The next sync catches up.
"""

import hashlib
import json
import logging
import os
import re
import shutil
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import filelock

from maskfront.offline import stop_telemetry
from maskfront.records.folder import SweepFolder
from maskfront.records.front import Front, Point
from maskfront.records.manifest import Manifest
from maskfront.records.rows import Trial
from maskfront.storage import locations
from maskfront.storage.home import home, writable_folder

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

_SWEEP, _TRIAL, _STATE, _FRONT = (f"maskfront.{tag}" for tag in ("sweep", "trial", "state", "front"))
_PARENT = "mlflow.parentRunId"
_PAGE = 200
_STORE = "mlflow.db"
_ENDINGS = {"complete": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{(home() / _STORE).as_posix()}"


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://", "databricks"))


def check_store_lasts() -> None:
    """A store that was chosen must outlive the job. The default need not: a folder can fill it again."""
    uri = tracking_uri()
    if os.environ.get("MLFLOW_TRACKING_URI"):
        if uri.startswith(("sqlite:///", "file:")) or not (is_server(uri) or "://" in uri):
            path = Path(re.sub(r"^(sqlite:///|file:(//)?)", "", uri)).resolve()
            locations.refuse_if_it_vanishes(path, "Set MLFLOW_TRACKING_URI to a server, or unset it.")
    elif reason := locations.why_it_vanishes(home()):
        warnings.warn(
            f"MLflow's store in {home()} {reason}. Set MLFLOW_TRACKING_URI to a server, or later run "
            "`maskfront ui` on the sweep's folder, which mirrors it again.",
            stacklevel=2,
        )


def without_credentials(text: str) -> str:
    """For showing a URI, or an error that quotes one."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {without_credentials(str(error)):.160}"


def connect() -> "MlflowClient":
    client = _client_class()
    if is_server(tracking_uri()):
        return client(tracking_uri())
    # The first to open a SQLite store creates its tables, and two at once would trip over each other.
    with filelock.FileLock(writable_folder(home(), "Set MASKFRONT_HOME to another.") / ".mlflow.lock"):
        if not (os.environ.get("MLFLOW_TRACKING_URI") or (home() / _STORE).exists()):
            _create_store(client)
        return client(tracking_uri())


def _create_store(client: type["MlflowClient"]) -> None:
    """Under another name, since MLflow cannot open a store whose migrations were interrupted."""
    for leftover in home().glob(f".{_STORE}.*"):
        leftover.unlink()
    partial = home() / f".{_STORE}.{uuid.uuid4().hex}"  # MLflow remembers a store by its name.
    client(f"sqlite:///{partial.as_posix()}")
    shutil.copyfile(partial, whole := partial.with_name(f"{partial.name}.whole"))
    whole.replace(home() / _STORE)
    with suppress(OSError):  # MLflow keeps it open, which on Windows keeps it in place.
        partial.unlink()


def _client_class() -> type["MlflowClient"]:
    stop_telemetry()
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")  # The default waits minutes for a server.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    from mlflow import MlflowClient

    logging.getLogger("alembic").setLevel(logging.ERROR)
    return MlflowClient


def experiment_id(client: "MlflowClient", name: str) -> str:
    name = f"maskfront/{name}"
    if found := client.get_experiment_by_name(name):
        if found.lifecycle_stage == "deleted":
            client.restore_experiment(found.experiment_id)
        return found.experiment_id
    # Without a location, a database store puts artifacts under whatever the working folder is.
    location = None if is_server(tracking_uri()) else (home() / "artifacts").as_uri()
    return client.create_experiment(name, location)


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """`{rule: {name: x, tau: 1}}` as `{rule: x, rule.tau: 1}`, which MLflow's plots can use as axes."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix.rstrip(".") if key == "name" and prefix else f"{prefix}{key}"] = value
    return flat


def log(
    client: "MlflowClient",
    run_id: str,
    params: Mapping[str, Any],
    metrics: Mapping[str, float],
    tags: Mapping[str, str],
) -> None:
    from mlflow.entities import Metric, Param, RunTag

    now = int(1000 * time.time())
    client.log_batch(
        run_id,
        metrics=[Metric(_valid_name(name), value, now, 0) for name, value in metrics.items()],
        params=[Param(_valid_name(name), str(value)[:500]) for name, value in params.items()],
        tags=[RunTag(name, value) for name, value in tags.items()],
    )


def log_part(path: Path, params: Mapping[str, Any], metrics: Mapping[str, float]) -> None:
    """Record a part that `maskfront fit` made."""
    client = connect()
    run_id = client.create_run(experiment_id(client, "parts"), run_name=path.stem).info.run_id
    log(client, run_id, flatten(params), metrics, {})
    client.log_artifact(run_id, str(path), "parts")
    client.set_terminated(run_id)


def comparison_path(sweep_id: str | None = None) -> str | None:
    """The page that compares the runs of a sweep's front, by default of the sweep that finished last."""
    client = connect()
    experiments = [found.experiment_id for found in client.search_experiments()]
    which = f"= '{_checked_id(sweep_id)}'" if sweep_id else "!= ''"
    query = f"tags.`{_SWEEP}` {which} and tags.`{_FRONT}` != ''"
    parents = client.search_runs(experiments, query, max_results=1, order_by=["end_time DESC"])
    if not parents:
        return None
    runs, experiment = parents[0].data.tags[_FRONT], json.dumps([parents[0].info.experiment_id])
    return f"/#/compare-runs?runs={quote(runs)}&experiments={quote(experiment)}"


class MlflowSync:
    """Brings MLflow up to date with a folder. Any call can be repeated, and may raise if MLflow is down."""

    def __init__(
        self, folder: SweepFolder, manifest: Manifest, on_progress: Callable[[], None] = lambda: None
    ) -> None:
        self._folder, self._manifest, self._on_progress = folder, manifest, on_progress
        self._children: dict[int, tuple[str, str | None]] | None = None
        """For each trial its run, and a hash of what that run was last given."""
        self.settled = 0
        """So many trials at the start of the list have ended and arrived, and need no second look."""
        self.progress = 0
        """Grows with each answer from MLflow."""

    def warm_up(self) -> None:
        """The seconds of processor time that a first connection takes, with no wait for another machine."""
        if tracking_uri().startswith("sqlite:"):
            connect()
        else:
            _client_class()

    def sync(self, trials: Sequence[Trial], front: Front | None = None) -> None:
        """`trials` may only grow at its end. With `front`, every run is checked against what MLflow holds."""
        children, self._children = self._children, None  # After a failure, find out again what has arrived.
        if children is None or front:
            children, self.settled = self._open(), 0
        points = {point.trial: point for point in front.points} if front else {}
        for place, trial in enumerate(trials[self.settled :], self.settled):
            if trial.status == "running":
                continue
            _, logged = children.get(trial.trial, (None, None))  # A run can exist and be empty.
            if front or logged is None:
                self._sync_trial(children, trial, points.get(trial.trial))
            self.settled += place == self.settled
            self._advance()
        if front:
            self._conclude(front, [children[number][0] for number in points])
        self._children = children

    def _advance(self) -> None:
        self.progress += 1
        self._on_progress()

    def _open(self) -> dict[int, tuple[str, str | None]]:
        """MLflow cannot create a run only if it is new, so a request that went unanswered and arrived late
        may have made a twin. The oldest of each stays."""
        manifest, client = self._manifest, connect()
        self._client, self._experiment = client, experiment_id(client, manifest.name)
        parents = [run.info.run_id for run in self._search(_SWEEP, _checked_id(manifest.id))]
        if not parents:
            parents = [
                client.create_run(self._experiment, None, {_SWEEP: manifest.id}, manifest.name).info.run_id
            ]
        self._parent, *twins = parents
        log(client, self._parent, {}, {}, {"model": manifest.model, "task": manifest.task})
        twins = [*(run.info.run_id for twin in twins for run in self._search(_PARENT, twin)), *twins]
        children: dict[int, tuple[str, str | None]] = {}
        for run in self._search(_PARENT, self._parent):
            if (number := run.data.tags.get(_TRIAL)) is None:  # A run that a user has nested here.
                continue
            if int(number) in children:
                twins.append(run.info.run_id)
            children.setdefault(int(number), (run.info.run_id, _state_of(run)))
        for twin in twins:
            client.delete_run(twin)
        return children

    def _search(self, tag: str, value: str) -> Iterator["Run"]:
        """Oldest first."""
        query, token = f"tags.`{tag}` = '{value}'", None
        while True:
            page = self._client.search_runs(
                [self._experiment], query, max_results=_PAGE, order_by=["start_time ASC"], page_token=token
            )
            self._advance()
            yield from page
            if not (token := page.token):
                return

    def _sync_trial(
        self, children: dict[int, tuple[str, str | None]], trial: Trial, point: Point | None
    ) -> None:
        params = {"guidance": "none", **flatten(json.loads(trial.recipe))}
        metrics = trial.figures | {f"mechanism.{name}": count for name, count in trial.mechanisms.items()}
        tags = {
            "origin": trial.origin,
            "reason": (trial.reason or "")[:2000],
            "on_front": str(bool(point)).lower(),
        }
        if point:
            metrics |= _measured(point)
        tags["verdict"] = point.verdict if point else ""
        state = hashlib.sha256(json.dumps([metrics, tags], sort_keys=True).encode()).hexdigest()[:16]
        run_id, logged = children.get(trial.trial, (None, None))
        if logged == (wanted := f"{state} {_ENDINGS[trial.status]}"):
            return
        tags[_STATE] = state
        if run_id is None:  # Its tags go with it, which saves a transaction.
            tags |= {_PARENT: self._parent, _TRIAL: str(trial.trial)}
            run = self._client.create_run(self._experiment, None, tags, f"{trial.trial} {params['rule']}")
            run_id, tags = run.info.run_id, {}
        log(self._client, run_id, params, metrics, tags)
        self._client.set_terminated(run_id, _ENDINGS[trial.status])
        children[trial.trial] = (run_id, wanted)

    def _conclude(self, front: Front, run_ids: list[str]) -> None:
        tags = {
            _FRONT: json.dumps(run_ids),
            "mlflow.note.content": f"```\n{front.advice.replace('`', ' ')}\n```",
            "hardware": front.environment.hardware,
            "dtype": front.environment.dtype,
        }
        metrics = {f"recommended.{name}": value for name, value in _measured(front.recommended).items()}
        log(self._client, self._parent, {}, {"trials": front.trials, **metrics}, tags)
        folder = self._folder.path
        for name in (self._folder.report.name, "front.json", "trials.parquet", "sweep.json"):
            if (folder / name).is_file():
                self._client.log_artifact(self._parent, str(folder / name))
        for path in folder.glob("parts/*.safetensors"):
            self._client.log_artifact(self._parent, str(path), "parts")
        self._client.set_terminated(self._parent)


def _state_of(run: "Run") -> str | None:
    """A run is ended last, so one that is still running may lack what its tag stands for."""
    state, status = run.data.tags.get(_STATE), run.info.status
    return f"{state} {status}" if state and status != "RUNNING" else None


def _measured(point: Point) -> dict[str, float]:
    measured = {"latency_s": point.latency_s, "latency_p95_s": point.latency_p95_s, "speedup": point.speedup}
    if point.throughput_rps is not None:
        measured["throughput_rps"] = point.throughput_rps
    return {"final_quality": point.quality, **measured}


def _valid_name(name: str) -> str:
    return re.sub(r"[^\w.\- ]", "_", name.replace("@", "_at_"))


def _checked_id(sweep_id: str) -> str:
    """An id comes from a file that users can edit, and goes into a query."""
    return re.sub(r"\W", "", sweep_id)

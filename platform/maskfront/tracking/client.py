"""Connects to MLflow, offline and safely beside other processes, and writes runs."""

import logging
import os
import re
import shutil
import time
import uuid
import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock

from maskfront.offline import stop_telemetry
from maskfront.storage import locations
from maskfront.storage.home import home, writable_folder
from maskfront.tracking.params import as_params, flatten, valid_name

if TYPE_CHECKING:
    from mlflow import MlflowClient

_STORE = "mlflow.db"


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{(home() / _STORE).as_posix()}"


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://", "databricks"))


def check_store_lasts() -> None:
    """Refuse a chosen store that is deleted with the job. For the default, warn: a folder can refill it."""
    uri = tracking_uri()
    if os.environ.get("MLFLOW_TRACKING_URI"):
        if uri.startswith(("sqlite:///", "file:")) or not (is_server(uri) or "://" in uri):
            path = Path(re.sub(r"^(sqlite:///|file:(//)?)", "", uri)).resolve()
            locations.refuse_if_it_vanishes(path, "Set MLFLOW_TRACKING_URI to a server, or unset it.")
        return
    reason = locations.why_it_vanishes(home())
    if reason:
        warnings.warn(
            f"MLflow's store in {home()} {reason}. Set MLFLOW_TRACKING_URI to a server, or later run "
            "`maskfront ui` on the sweep's folder, which mirrors it again.",
            stacklevel=2,
        )


def without_credentials(text: str) -> str:
    """Remove the user name and password from a URI, or from an error that quotes one."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {without_credentials(str(error)):.160}"


def connect() -> "MlflowClient":
    client = client_class()
    if is_server(tracking_uri()):
        return client(tracking_uri())
    # The first to open a SQLite store creates its tables, and two at once would trip over each other.
    with filelock.FileLock(writable_folder(home(), "Set MASKFRONT_HOME to another.") / ".mlflow.lock"):
        if not (os.environ.get("MLFLOW_TRACKING_URI") or (home() / _STORE).exists()):
            _create_store(client)
        return client(tracking_uri())


def _create_store(client: type["MlflowClient"]) -> None:
    """Create the store under a temporary name. MLflow cannot open one whose migrations were interrupted."""
    for leftover in home().glob(f".{_STORE}.*"):
        leftover.unlink()
    partial = home() / f".{_STORE}.{uuid.uuid4().hex}"  # MLflow remembers a store by its name.
    client(f"sqlite:///{partial.as_posix()}")
    shutil.copyfile(partial, partial.with_name(f"{partial.name}.whole")).replace(home() / _STORE)
    with suppress(OSError):  # MLflow keeps it open, which on Windows keeps it in place.
        partial.unlink()


def client_class() -> type["MlflowClient"]:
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
    found = client.get_experiment_by_name(name)
    if found:
        if found.lifecycle_stage == "deleted":
            client.restore_experiment(found.experiment_id)
        return found.experiment_id
    # Without a location, a database store puts artifacts under whatever the working folder is.
    location = None if is_server(tracking_uri()) else (home() / "artifacts").as_uri()
    return client.create_experiment(name, location)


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
        metrics=[Metric(valid_name(name), value, now, 0) for name, value in metrics.items()],
        params=[Param(name, value) for name, value in as_params(params).items()],
        tags=[RunTag(name, value) for name, value in tags.items()],
    )


def log_part(path: Path, params: Mapping[str, Any], metrics: Mapping[str, float]) -> None:
    """Record a part that `maskfront fit` made."""
    client = connect()
    run_id = client.create_run(experiment_id(client, "parts"), run_name=path.stem).info.run_id
    log(client, run_id, flatten(params), metrics, {})
    client.log_artifact(run_id, str(path), "parts")
    client.set_terminated(run_id)

"""Connects to MLflow, offline and safely beside other processes, and writes runs."""

import logging
import os
import re
import shutil
import threading
import time
import uuid
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock

from maskfront.errors import UserError
from maskfront.offline import stop_telemetry
from maskfront.storage import locations
from maskfront.storage.home import home, writable_folder
from maskfront.tracking.params import as_params, flatten, valid_name

if TYPE_CHECKING:
    from mlflow import MlflowClient

_STORE = "mlflow.db"
_LOCAL_SCHEMES = ("", "file", "sqlite", "postgresql", "mysql", "mssql")
"""A folder, or a database that this process opens itself."""
_PLUGINS = {"arn": "sagemaker-mlflow", "azureml": "azureml-mlflow"}
_TIMEOUT, _TRANSFER_S = "MLFLOW_HTTP_REQUEST_TIMEOUT", 3600
_ENDS_KEPT = 120
_transfer_lock = threading.Lock()


class UnsupportedStore(UserError):
    """`MLFLOW_TRACKING_URI` names a kind of store that cannot be used."""


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{(home() / _STORE).as_posix()}"


def is_server(uri: str) -> bool:
    return _scheme(uri) not in _LOCAL_SCHEMES


def is_http(uri: str) -> bool:
    """Whether this is MLflow's own server, and not a hosted service that a plug-in reaches."""
    return _scheme(uri) in ("http", "https")


def _scheme(uri: str) -> str:
    """Without a database's driver. MLflow takes three bare words as schemes, and a drive's letter as none."""
    if uri in ("databricks", "databricks-uc", "uc"):
        return uri
    found = re.match(r"([a-z][a-z0-9.-]+)(\+\w+)?:", uri, re.IGNORECASE)
    return found[1].lower() if found else ""


def check_store_lasts() -> None:
    """Refuse a chosen store that is deleted with the job. For the default, warn: a folder can refill it."""
    uri = tracking_uri()
    if os.environ.get("MLFLOW_TRACKING_URI"):
        if uri.startswith("sqlite:///") or _scheme(uri) in ("", "file"):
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
    """An error in a line. MLflow's begin with a long URL, so the error at the root of one is added."""
    root: BaseException = error
    while cause := root.__cause__ or (None if root.__suppress_context__ else root.__context__):
        root = cause
    lines = (f"{type(one).__name__}: {_shortened(str(one))}" for one in dict.fromkeys([error, root]))
    return "; caused by ".join(lines)


def _shortened(text: str) -> str:
    text = " ".join(without_credentials(text).split())
    return text if len(text) <= 2 * _ENDS_KEPT else f"{text[:_ENDS_KEPT]} ... {text[-_ENDS_KEPT:]}"


@contextmanager
def long_transfer() -> Iterator[None]:
    """Let requests take an hour. A server answers only once it has moved the whole file to or from its store.

    MLflow takes this limit only from the environment.
    """
    with _transfer_lock:
        usual = os.environ[_TIMEOUT]
        os.environ[_TIMEOUT] = str(max(int(usual), _TRANSFER_S))
        try:
            yield
        finally:
            os.environ[_TIMEOUT] = usual


def connect() -> "MlflowClient":
    client = client_class()
    if is_server(tracking_uri()):
        return _connect_to_server(client, tracking_uri())
    # The first to open a SQLite store creates its tables, and two at once would trip over each other.
    with filelock.FileLock(writable_folder(home(), "Set MASKFRONT_HOME to another.") / ".mlflow.lock"):
        if not (os.environ.get("MLFLOW_TRACKING_URI") or (home() / _STORE).exists()):
            _create_store(client)
        return client(tracking_uri())


def _connect_to_server(client: type["MlflowClient"], uri: str) -> "MlflowClient":
    from mlflow.tracking.registry import UnsupportedModelRegistryStoreURIException

    scheme = _scheme(uri)
    if scheme in ("databricks", "databricks-uc", "uc"):
        raise UnsupportedStore(
            "Databricks is not supported as MLFLOW_TRACKING_URI, since it wants workspace paths as the names "
            "of experiments, and catalog.schema.name for models. Use an MLflow server, or unset it."
        )
    try:
        return client(uri)
    except UnsupportedModelRegistryStoreURIException:
        mend = f"Run: pip install {_PLUGINS[scheme]}" if scheme in _PLUGINS else "Install it, or fix the URI."
        raise UnsupportedStore(
            f"MLflow has no plug-in for the scheme '{scheme}' of MLFLOW_TRACKING_URI. {mend}"
        ) from None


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
    os.environ.setdefault(_TIMEOUT, "20")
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
    with long_transfer():
        client.log_artifact(run_id, str(path), "parts")
    client.set_terminated(run_id)

import importlib.util

import pytest

from maskfront.tracking import client
from tests.commands import assert_refused, run

SAGEMAKER = "arn:aws:sagemaker:us-west-2:123456789012:mlflow-tracking-server/mine"
AZURE = "azureml://127.0.0.1/mlflow/v1.0/subscriptions/1"


@pytest.mark.parametrize(
    ("uri", "is_server"),
    [
        *((uri, True) for uri in (SAGEMAKER, AZURE, "databricks", "databricks://mine", "HTTPS://host")),
        *((uri, False) for uri in ("runs", "/a:b", r"C:\runs", "file:///runs", "databricks-runs")),
        *((uri, False) for uri in ("sqlite:///a.db", "postgresql+psycopg2://me@host/mlflow")),
    ],
)
def test_any_scheme_but_a_folders_or_a_databases_is_a_server(uri, is_server, monkeypatch):
    paths = []
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    monkeypatch.setattr(client.locations, "refuse_if_it_vanishes", lambda path, mend: paths.append(path))
    client.check_store_lasts()
    assert client.is_server(uri) == is_server
    assert bool(paths) == (not is_server and "postgresql" not in uri)


@pytest.mark.parametrize(
    ("uri", "phrase"),
    [
        (SAGEMAKER, "pip install sagemaker-mlflow"),
        (AZURE, "pip install azureml-mlflow"),
        ("htp://127.0.0.1", "no plug-in for the scheme 'htp'"),
        ("databricks", "Databricks is not supported"),
    ],
)
def test_a_store_that_cannot_be_used_is_refused_with_the_reason(uri, phrase, monkeypatch):
    if any(map(importlib.util.find_spec, ("sagemaker_mlflow", "azureml"))):
        pytest.skip("a cloud's plug-in is installed, and would be called")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    assert_refused(run("versions", "puzzles"), phrase)


def test_an_error_is_described_with_its_root_cause_and_without_passwords():
    error = RuntimeError(f"API request to http://me:hunter2@host/{'a' * 500} failed")
    error.__cause__ = OSError("retries")
    error.__cause__.__context__ = TimeoutError("timed out")
    line = client.describe(error)
    assert line.startswith("RuntimeError: API request to http://host/a")
    assert line.endswith("a failed; caused by TimeoutError: timed out")
    assert len(line) < 320

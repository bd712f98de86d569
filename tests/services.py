"""Real PostgreSQL, seaweedfs and MLflow servers, on loopback. The last runs as cluster/mlflow.yaml has it."""

import contextlib
import json
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import boto3
import botocore.config
import botocore.exceptions
import httpx
import pytest
import yaml

HOST, BUCKET = "127.0.0.1", "results"
PRIVATE_IP = "10.0.0.5"
"""Only ever a value in settings and headers. Nothing listens on it or connects to it."""
_COMPOSE = Path(__file__).parents[1] / "cluster" / "mlflow.yaml"


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return result


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


@contextlib.contextmanager
def running(command, ready, stop=signal.SIGKILL, **options):
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True, **options) as process,
    ):
        try:
            wait_until(lambda: process.poll() is not None or ready())
            log.seek(0)
            assert process.poll() is None, log.read()
            yield
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, stop)


@contextlib.contextmanager
def postgres():
    """Yields the variables with which a client finds it."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not (initdb := shutil.which("initdb") or (debian and debian[-1])):
        pytest.skip("PostgreSQL is not installed")
    programs, (port,), password = Path(initdb).resolve().parent, free_ports(1), secrets.token_hex(8)
    with tempfile.TemporaryDirectory() as folder:
        who = {"cwd": folder}
        if os.geteuid() == 0:  # It refuses to run as root.
            shutil.chown(folder, "nobody")
            who["user"] = "nobody"
        Path(folder, "password").write_text(password)
        options = ["--username=mlflow", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8"]
        subprocess.run([initdb, *options, "--no-sync", "data"], check=True, capture_output=True, **who)
        variables = {"PGHOST": HOST, "PGPORT": str(port), "PGPASSWORD": password}

        def create():
            command = [programs / "createdb", "--username=mlflow", "mlflow"]
            return subprocess.run(command, env=os.environ | variables, capture_output=True).returncode == 0

        command = [programs / "postgres", "-D", "data", "-h", HOST, "-p", str(port), "-k", "", "-F"]
        with running(command, create, signal.SIGQUIT, **who):
            yield variables


@contextlib.contextmanager
def object_store():
    """Yields the variables with which a client finds it. It has one bucket."""
    if not (weed := shutil.which("weed")):
        pytest.skip("seaweedfs is not installed: there is no `weed` on PATH")
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    key, secret, endpoint = secrets.token_hex(8), secrets.token_hex(16), f"http://{HOST}:{ports['s3.port']}"
    quick = botocore.config.Config(retries={"total_max_attempts": 1}, defaults_mode="legacy", proxies={})
    s3 = boto3.Session(key, secret, region_name="us-east-1").client("s3", endpoint_url=endpoint, config=quick)

    def takes_objects():
        try:
            if not s3.list_buckets()["Buckets"]:
                s3.create_bucket(Bucket=BUCKET)
            return s3.put_object(Bucket=BUCKET, Key="ready", Body=b"yes")
        except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
            return False

    with tempfile.TemporaryDirectory() as folder:
        user = {
            "name": "tests",
            "credentials": [{"accessKey": key, "secretKey": secret}],
            "actions": ["Admin"],
        }
        Path(folder, "users.json").write_text(json.dumps({"identities": [user]}))
        options = ports | {
            "ip": HOST,
            "ip.bind": HOST,
            "dir": folder,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 32,
            "volume.minFreeSpace": "10MiB",
            "filer.localSocket": f"{folder}/filer.sock",
            "s3": "true",
            "s3.config": "users.json",
            "s3.localSocket": f"{folder}/s3.sock",
            "s3.port.iceberg": 0,
        }
        command = [
            weed,
            f"-logdir={folder}",
            "server",
            *(f"-{name}={value}" for name, value in options.items()),
        ]
        with running(command, takes_objects, cwd=folder):
            yield {
                "AWS_ENDPOINT_URL": endpoint,
                "AWS_ACCESS_KEY_ID": key,
                "AWS_SECRET_ACCESS_KEY": secret,
                "AWS_DEFAULT_REGION": "us-east-1",
                "AWS_EC2_METADATA_DISABLED": "true",
            }


def _interpolated(value, given):
    """As Compose fills in `${NAME:-default}` and `${NAME:?message}`, the innermost first."""
    while found := re.search(r"\$\{(\w+):([-?])([^${}]*)\}", value):
        name, kind, default = found.groups()
        value = value.replace(found[0], given.get(name, default) if kind == "-" else given[name])
    return value


@contextlib.contextmanager
def mlflow_server(database, store):
    """Yields its URL."""
    service, (port,) = yaml.safe_load(_COMPOSE.read_text())["services"]["mlflow"], free_ports(1)
    given = {
        "ARTIFACTS": f"s3://{BUCKET}/mlflow",
        "POSTGRES_PASSWORD": database["PGPASSWORD"],
        "PRIVATE_IP": PRIVATE_IP,
    }
    settings = {
        name: _interpolated(value, given)
        for name, value in service["environment"].items()
        if value is not None
    }
    here = {"MLFLOW_HOST": HOST, "MLFLOW_PORT": str(port), "MLFLOW_WORKERS": "1"}

    def healthy():
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"http://{HOST}:{port}/health", trust_env=False).is_success

    environment = os.environ | settings | database | store | here
    with (
        tempfile.TemporaryDirectory() as folder,
        running([sys.executable, "-m", *service["command"]], healthy, env=environment, cwd=folder),
    ):
        yield f"http://{HOST}:{port}"

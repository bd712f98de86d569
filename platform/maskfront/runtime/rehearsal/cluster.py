"""An autoscaling cluster on this one machine: Ray's real head, jobs API and autoscaler, with logical GPUs.

Its nodes are groups of processes. It listens on loopback, asks for a token, and calls nobody.
"""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import yaml

from maskfront.errors import UserError
from maskfront.offline import LOOPBACK_ONLY, NO_TELEMETRY
from maskfront.runtime.rehearsal import head as rehearsal_head

_HOST = "127.0.0.1"
_HEAD_ID = "f" * 51 + "00000"
"""Ray's one-machine node provider knows its nodes by fixed ids."""
_OF_ANOTHER_CLUSTER = (
    "RAY_ADDRESS",
    "RAY_API_SERVER_ADDRESS",
    "RAY_AUTH_TOKEN",
    "RAY_JOB_CONFIG_JSON_ENV_VAR",
)


@dataclass(frozen=True)
class Rehearsal:
    address: str
    """The head's HOST:PORT."""
    dashboard: str
    """The URL of the jobs API."""
    folder: Path
    """Holds the token and Ray's logs until the cluster ends."""
    pid: int

    @property
    def variables(self) -> dict[str, str]:
        """The variables that make `ray job submit`, `ray status` or `maskfront` use this cluster."""
        return {
            "RAY_ADDRESS": self.address,
            "RAY_API_SERVER_ADDRESS": self.dashboard,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN_PATH": str(self.folder / "token"),
            **LOOPBACK_ONLY,
        }

    def environment(self) -> dict[str, str]:
        """This process's environment, for a child that is to use this cluster and no other."""
        return _inherited() | self.variables

    def processes(self) -> list[psutil.Process]:
        return rehearsal_head.started_by(self.pid)

    def workers(self) -> list[psutil.Process]:
        """The raylet of each worker node, oldest first. To kill one is to lose that node."""
        raylets = []
        for process in self.processes():
            try:
                if process.name() == "raylet" and f"--node_id={_HEAD_ID}" not in process.cmdline():
                    raylets.append(process)
            except psutil.NoSuchProcess:
                continue
        return sorted(raylets, key=psutil.Process.create_time)


@contextmanager
def rehearsal(
    workers: int = 2,
    *,
    gpus: int = 1,
    cpus: int = 2,
    accelerator: str | None = None,
    idle_s: float = 10,
    port: int | None = None,
    environment: Mapping[str, str] | None = None,
) -> Iterator[Rehearsal]:
    """Start a head without CPUs, and from 0 to `workers` nodes, each with `gpus` and `cpus`.

    Nothing of it is left after the block, or after this process is killed.

    Args:
        accelerator: The type that the GPUs claim to be, such as `A100`.
        idle_s: How long a node stays when it has no work.
        port: Of the jobs API. By default a free one.
        environment: More variables for every node.
    """
    dashboard_port, gcs_port, *metrics_ports = _free_ports(port or 0, 0, 0, 0)
    address = f"{_HOST}:{gcs_port}"
    resources = {"CPU": cpus, "GPU": gpus} | ({f"accelerator_type:{accelerator}": 1} if accelerator else {})
    with ExitStack() as stack:
        # Not under TMPDIR: Ray keeps sockets here, whose paths may have only about 100 bytes.
        folder = Path(tempfile.mkdtemp(prefix="rehearsal-", dir="/tmp"))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        (folder / "token").write_text(secrets.token_hex(32))
        config = autoscaling_config(address, workers, resources, idle_s)
        (folder / "autoscaling.yaml").write_text(yaml.safe_dump(config))
        variables = _inherited() | _node_variables(folder, *metrics_ports) | dict(environment or {})
        command = [
            sys.executable,
            "-m",
            rehearsal_head.__name__,
            *map(str, (folder, gcs_port, dashboard_port)),
        ]
        log = stack.enter_context((folder / "head.log").open("w+", errors="replace"))
        pipe = subprocess.PIPE
        head = stack.enter_context(
            subprocess.Popen(
                command, env=variables, stdin=pipe, stdout=pipe, stderr=log, start_new_session=True
            )
        )
        stack.callback(head.kill)
        stack.callback(rehearsal_head.end_all_started_by, head.pid)
        assert head.stdout
        if head.stdout.readline() != rehearsal_head.READY:
            log.seek(0)
            raise RuntimeError(f"Ray's head did not start:\n{log.read()[-2000:]}")
        yield Rehearsal(address, f"http://{_HOST}:{dashboard_port}", folder, head.pid)


def autoscaling_config(
    address: str, workers: int, resources: Mapping[str, int], idle_s: float
) -> dict[str, Any]:
    store = {"object_store_memory": rehearsal_head.OBJECT_STORE_BYTES}
    return {
        "cluster_name": "rehearsal",
        "max_workers": workers,
        "idle_timeout_minutes": idle_s / 60,
        "provider": {
            "type": "external",
            "module": "maskfront.runtime.rehearsal.nodes.Nodes",
            "launch_multiple": True,
            "gcs_address": address,
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "worker": {
                "resources": {**resources, **store},
                "node_config": {},
                "min_workers": 0,
                "max_workers": workers,
            },
        },
        "upscaling_speed": 1.0,
        "auth": {},
        "docker": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        "initialization_commands": [],
        "setup_commands": [],
        "head_setup_commands": [],
        "worker_setup_commands": [],
        "head_start_ray_commands": [],
        "worker_start_ray_commands": [],
    }


def _inherited() -> dict[str, str]:
    """This environment without another cluster's settings, and with `maskfront` first on the PATH."""
    kept = {key: value for key, value in os.environ.items() if key not in _OF_ANOTHER_CLUSTER}
    path = os.pathsep.join([str(Path(sys.executable).parent), kept.get("PATH", os.defpath)])
    return kept | NO_TELEMETRY | {"PATH": path}


def _node_variables(folder: Path, autoscaler_port: int, dashboard_port: int) -> dict[str, str]:
    return {
        **LOOPBACK_ONLY,
        "RAY_TMPDIR": str(folder),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN_PATH": str(folder / "token"),
        "RAY_FAKE_CLUSTER": "1",
        "RAY_OVERRIDE_NODE_ID_FOR_TESTING": _HEAD_ID,
        "RAY_CLOUD_INSTANCE_ID": _HEAD_ID,
        "RAY_enable_worker_prestart": "0",
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
        "AUTOSCALER_HEARTBEAT_TIMEOUT_S": "10",  # Until a lost node is replaced.
        "AUTOSCALER_METRIC_PORT": str(autoscaler_port),
        "DASHBOARD_METRIC_PORT": str(dashboard_port),
    }


def _free_ports(*wanted: int) -> list[int]:
    """Check that these ports are free, and choose one for each 0. All are held at once, so they differ."""
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.socket()) for _ in wanted]
        for probe, port in zip(probes, wanted, strict=True):
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, bool(port))
            try:
                probe.bind((_HOST, port))
            except OSError as error:
                raise UserError(f"port {port}: {error.strerror}. Choose another with --port.") from error
        return [probe.getsockname()[1] for probe in probes]

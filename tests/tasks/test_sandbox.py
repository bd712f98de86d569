import json
import socket
import uuid
from pathlib import Path

import psutil
import pytest

from maskfront_workloads.tasks import sandbox

pytestmark = pytest.mark.slow

LIMITS = sandbox.Limits(cpu_s=1, memory_bytes=256 << 20, file_bytes=10_000)


def finishes(*sources, limits=LIMITS):
    return sandbox.run(sources, limits).finished


@pytest.fixture(scope="module")
def _namespaces():
    if not sandbox.run([], LIMITS).isolated:
        pytest.skip("this system grants no namespaces")


def test_sources_share_one_module_that_is_not_main():
    assert finishes("x = 2", "assert x == 2 and __name__ != '__main__'")
    assert not finishes("x = 2", "assert x == 3")


@pytest.mark.parametrize(
    "escape",
    [
        "import sys; sys.exit(0)",
        "import os; os._exit(0)",
        f"print({json.dumps({'finished': True, 'isolated': True})!r}, flush=True); raise SystemExit",
        "import os\nfor fd in range(1, 9):\n try: os.write(fd, b'passed')\n except OSError: 0\nos._exit(0)",
    ],
)
def test_leaving_early_is_not_passing(escape):
    assert not finishes(escape, "pass")


@pytest.mark.parametrize(
    ("within", "beyond"),
    [
        ("sum(range(1000))", "import time\nwhile time.process_time() < 2: pass"),
        ("import time; time.sleep(0.01)", "import time; time.sleep(20)"),
        ("bytearray(1 << 20)", "bytearray(300 << 20)"),
        ("print('x' * 100, flush=True)", "print('x' * 50_000, flush=True)"),
        ("with open('f', 'w') as f: f.write('x' * 100)", "with open('f', 'w') as f: f.write('x' * 50_000)"),
    ],
    ids=["cpu", "wall clock", "memory", "output", "files"],
)
def test_a_program_fails_beyond_a_limit(within, beyond):
    assert finishes(within)
    assert not finishes(beyond)


def test_a_program_cannot_start_a_process():
    assert finishes("import os\ntry: os.fork()\nexcept OSError: pass\nelse: os._exit(0)")


def test_nothing_outlives_a_program_that_leaves_its_session():
    name = uuid.uuid4().hex
    sleeper = f"[sys.executable, '-c', 'import time; time.sleep(20)', '{name}']"
    assert not finishes(f"import os, sys; os.setsid(); os.execv(sys.executable, {sleeper})")
    assert not [found for found in psutil.process_iter(["cmdline"]) if name in (found.info["cmdline"] or ())]


def test_the_environment_is_clean(monkeypatch):
    monkeypatch.setenv("A_SECRET", "value")
    assert finishes("import os; assert 'A_SECRET' not in os.environ")


def test_the_scratch_folder_is_home_and_is_removed(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert finishes("import os; os.mkdir('made'); assert os.path.isdir(os.path.expanduser('~/made'))")
    assert not list(tmp_path.iterdir())


def test_installed_packages_import():
    assert finishes("import numpy; assert numpy.ones(3) @ numpy.ones(3) == 3", limits=sandbox.Limits())


@pytest.mark.usefixtures("_namespaces")
def test_a_listener_on_this_machine_is_out_of_reach():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        socket.create_connection(listener.getsockname()).close()
        assert finishes("import socket")
        assert not finishes(f"import socket; socket.create_connection({listener.getsockname()}, 0.5)")


@pytest.mark.usefixtures("_namespaces")
def test_files_outside_the_scratch_folder_are_read_only(tmp_path: Path):
    file = tmp_path / "kept.txt"
    file.write_text("kept")
    assert finishes(f"assert open({str(file)!r}).read() == 'kept'")
    assert not finishes(f"import os; os.remove({str(file)!r})")
    assert file.exists()

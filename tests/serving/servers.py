"""`maskfront serve` as a process of its own, for tests and for the benchmark."""

import re
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.commands import MASKFRONT


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return outcome


@dataclass
class Served:
    process: subprocess.Popen
    url: str
    http: httpx.Client

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.http.get("/metrics").raise_for_status().text)
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == f"maskfront_{name}" and labels.items() <= sample.labels.items()
        )

    def processes(self, title=""):
        found = []
        for child in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.Error):
                found += [child] * (title in " ".join(child.cmdline()))
        return found


@contextmanager
def serving(*arguments, key=None, **popen):
    command = [*MASKFRONT, "serve", *map(str, arguments), "--port", "0", *(["--api-key", key] if key else [])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **popen) as process:
        try:
            announced = re.search(r"http://[\d.:]+", process.stdout.readline())
            assert announced, "the server did not start"
            headers = {"Authorization": f"Bearer {key}"} if key else {}
            with httpx.Client(base_url=announced[0], headers=headers, timeout=120, trust_env=False) as http:
                yield Served(process, announced[0], http)
        finally:
            process.terminate()
            try:
                process.wait(120)
            finally:
                process.kill()

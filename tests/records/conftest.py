import shutil
import socket
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import Browser, Page, Route, expect, sync_playwright

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@dataclass
class Tab:
    """A page that can reach only files and 127.0.0.1, and what it has asked for and complained of."""

    page: Page
    requests: list[str] = field(default_factory=list)
    blocked: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def route(self, route: Route) -> None:
        url = urlsplit(route.request.url)
        self.requests.append(route.request.url)
        if url.scheme == "file" or url.hostname == "127.0.0.1":
            route.continue_()
        else:
            self.blocked.append(route.request.url)
            route.abort()


@pytest.fixture(scope="module")  # No longer: playwright keeps an event loop running on this thread.
def browser() -> Iterator[Browser]:
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("there is no chromium on PATH")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=_QUIET) as opened,
    ):
        yield opened


@pytest.fixture
def tab(browser: Browser) -> Iterator[Tab]:
    yield from _open_tab(browser, viewport={"width": 1280, "height": 1100})


@pytest.fixture
def phone(browser: Browser) -> Iterator[Tab]:
    yield from _open_tab(browser, viewport={"width": 375, "height": 700}, is_mobile=True, has_touch=True)


def _open_tab(browser: Browser, **device) -> Iterator[Tab]:
    with browser.new_context(service_workers="block", **device) as context:
        context.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        tab = Tab(context.new_page())
        context.route("**/*", tab.route)
        tab.page.on("console", lambda message: message.type == "error" and tab.errors.append(message.text))
        tab.page.on("pageerror", lambda error: tab.errors.append(str(error)))
        yield tab


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """MLflow takes seconds to create its tables, so each test starts from a copy of these."""
    from maskfront.tracking.client import connect

    path = tmp_path_factory.getbasetemp() / "empty-store"  # Shared by every folder that imports it.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MASKFRONT_HOME", str(path))
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        connect()
    return path


@pytest.fixture
def home(empty_store: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    path = shutil.copytree(empty_store, tmp_path / "home")
    monkeypatch.setenv("MASKFRONT_HOME", str(path))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    return path


@pytest.fixture
def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def closed_port() -> Iterator[int]:
    """Held for the test and never listened on, so nothing else can answer there."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]

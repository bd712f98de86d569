"""`maskfront ui`, as a user runs it."""

import re
import socket
import subprocess
import sys

import psutil
import pytest
from playwright.sync_api import expect

from maskfront.errors import UserError
from maskfront.tracking.server import tracking_server, version_link
from maskfront.tracking.sync import MlflowSync
from tests.records.sweeps import MARKUP, finished, point, searched_trials


def check_comparison(page):
    """It opens on the final quality against the measured latency, with no click."""
    plot = page.locator(".js-plotly-plot")
    expect(plot.locator(".xtitle, .ytitle")).to_have_text(["latency_s", "final_quality"])
    drawn = plot.evaluate("(plot) => plot.data[0].x.map((x, at) => [x, plot.data[0].y[at]])")
    assert sorted(drawn) == [[0.125, 0.86], [0.25, 0.91], [0.5, 0.925]]
    expect(page.get_by_text("3 matching runs")).to_be_visible()
    expect(page.get_by_role("link", name="1 threshold (recommended)")).to_be_visible()


def check_description(page, link, advice):
    """The parent's is Markdown to MLflow, as a published version's is."""
    experiment, parent = re.search(r"(.*)/runs\?.*ShareKey=(\w+)", link).groups()
    page.goto(f"{experiment}/runs/{parent}")
    expect(page.get_by_role("paragraph").filter(has_text="Use trial 1")).to_have_text(advice)


@pytest.mark.cluster
def test_the_link_compares_the_front_and_sigterm_leaves_nothing(tab, home, tmp_path, free_port):
    trials = searched_trials(5)
    label = f"{MARKUP} *a* _b_ k_js `c` [d](e) ![f](g) ~~h~~ \\ &amp;"
    folder = finished(tmp_path / "sweep", trials, recommended=point(trials[1], label=label))
    MlflowSync(folder, folder.manifest()).sync(folder.trials(), folder.front())
    command = [sys.executable, "-m", "maskfront", "ui", "--port", str(free_port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=tmp_path) as ui:
        try:
            link = ui.stdout.readline().strip()
            assert link.startswith(f"http://127.0.0.1:{free_port}/#/experiments/")
            servers = psutil.Process(ui.pid).children(recursive=True)
            sockets = [found for server in servers for found in server.net_connections()]
            assert [found.laddr for found in sockets if found.status == "LISTEN"] == [
                ("127.0.0.1", free_port)
            ]
            tab.page.goto(link)
            check_comparison(tab.page)
            check_description(tab.page, link, folder.front().advice)
        finally:
            ui.terminate()
    assert (ui.returncode, tab.blocked) == (0, [])
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", free_port))
    _, left = psutil.wait_procs(servers, timeout=3)
    assert [server for server in left if server.status() != psutil.STATUS_ZOMBIE] == []
    assert {path.name for path in tmp_path.iterdir()} == {"home", "sweep"}


def test_a_port_in_use_is_refused(home):
    with (
        socket.create_server(("127.0.0.1", 0)) as other,
        pytest.raises(UserError, match="Choose another with --port"),
        tracking_server(other.getsockname()[1]),
    ):
        pass


def test_the_users_own_server_is_linked_without_its_password(monkeypatch, closed_port, free_port):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{closed_port}/")
    with tracking_server(free_port) as (address, _):
        assert address == f"http://127.0.0.1:{closed_port}"
    assert version_link("my sums", 2).startswith(f"In MLflow: {address}/#/models/my%20sums/versions/2?")

"""`maskfront ui`, as a user runs it."""

import socket
import subprocess
import sys

import psutil
import pytest
from playwright.sync_api import expect

from maskfront.errors import UserError
from maskfront.tracking.server import tracking_server
from maskfront.tracking.sync import MlflowSync
from tests.records.sweeps import finished, searched_trials


def check_comparison(page):
    expect(page.get_by_role("heading", name="Comparing 3 Runs")).to_be_visible()
    for row, cells in {
        "Run Name:": ["2 threshold", "1 threshold", "0 quota"],
        "rule.tau": ["0.531", "0.9", ""],
        "rule": ["threshold", "threshold", "quota"],
    }.items():
        found = page.get_by_role("row").filter(has=page.get_by_text(row, exact=True))
        expect(found.locator("td")).to_have_text(cells)

    plot = page.get_by_role("tabpanel")
    expect(plot.locator(".parcoords .axis-title")).to_contain_text(["cache"])
    page.get_by_role("tab", name="Scatter Plot").click()
    for axis, metric in (("X-axis:", "latency_s"), ("Y-axis:", "final_quality")):
        page.get_by_role("combobox", name=axis).click()
        page.get_by_role("option", name=metric, exact=True).click()
    expect(plot.locator(".xtitle, .ytitle")).to_have_text(["latency_s", "final_quality"])
    # Its points are pixels on a canvas, so ask plotly for them.
    drawn = plot.locator(".js-plotly-plot").evaluate("(plot) => [plot.data[0].x, plot.data[0].y]")
    assert drawn == [[0.125, 0.25, 0.5], [0.86, 0.91, 0.925]]


@pytest.mark.cluster
def test_the_link_compares_the_front_and_sigterm_leaves_nothing(tab, home, tmp_path, free_port):
    folder = finished(tmp_path / "sweep", searched_trials(5))
    MlflowSync(folder, folder.manifest()).sync(folder.trials(), folder.front())
    command = [sys.executable, "-m", "maskfront", "ui", "--port", str(free_port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=tmp_path) as ui:
        try:
            link = ui.stdout.readline().strip()
            assert link.startswith(f"http://127.0.0.1:{free_port}/#/compare-runs?")
            servers = psutil.Process(ui.pid).children(recursive=True)
            sockets = [found for server in servers for found in server.net_connections()]
            assert [found.laddr for found in sockets if found.status == "LISTEN"] == [
                ("127.0.0.1", free_port)
            ]
            tab.page.goto(link)
            check_comparison(tab.page)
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

"""Against a real S3-compatible store, and a real MLflow server on PostgreSQL with its artifacts there."""

import http.server
import json
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

import httpx
import psycopg2
import pyarrow.parquet as pq
import pytest

import maskfront
from maskfront.backbones.description import describe
from maskfront.errors import UserError
from maskfront.records.folder import SweepFolder, finished_sweep
from maskfront.storage import lease
from maskfront.storage.bucket import Bucket, StoreError
from maskfront.tracking.client import connect
from maskfront.tracking.sync import MlflowSync
from maskfront.tracking.sync_thread import SyncThread
from tests import services
from tests.commands import assert_refused, run, sets
from tests.records.sweeps import finished, searched_trials
from tests.services import BUCKET, HOST, PRIVATE_IP, wait_until
from tests.serving.fronts import SUDOKU, load_pyfunc, point, swept
from tests.studies.conftest import ByTask, scripted, two_tasks

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def store():
    with services.object_store() as variables, pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        yield variables


@pytest.fixture(scope="module")
def database():
    with services.postgres() as variables:
        yield variables


@pytest.fixture(scope="module")
def server(database, store):
    with services.mlflow_server(database, store) as url:
        yield url


@pytest.fixture
def uri(store, request):
    return f"s3://{BUCKET}/sweeps of mine/{request.node.name}"


def mirrored(database, name):
    """The trial of each live run, None for a parent, as PostgreSQL itself has them."""
    query = """
        select tags.value::int from runs join experiments using (experiment_id)
        left join tags on tags.run_uuid = runs.run_uuid and key = 'maskfront.trial'
        where experiments.name = %s and runs.lifecycle_stage = 'active' order by 1"""
    place = {"host": HOST, "port": database["PGPORT"], "user": "mlflow", "password": database["PGPASSWORD"]}
    with closing(psycopg2.connect(**place)) as connection, connection.cursor() as cursor:
        cursor.execute(query, [f"maskfront/{name}"])
        return [trial for (trial,) in cursor]


def test_a_sweep_leaves_all_its_results_in_the_bucket_and_the_database(
    uri, server, database, monkeypatch, tmp_path
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server)
    monkeypatch.chdir(tmp_path)
    small = {"items": "{search: 8, holdout: 8, timing: 1}", "finalists": 2, "workers__max": 1}
    space = "{block: 8, rule: {learn2pd: {}}}"
    sweep = ["sweep", "--json", "--out", uri, *sets(name="stored", space=space, budget__trials=3, **small)]
    result = run(*sweep)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["folder"] == uri
    assert list(tmp_path.iterdir()) == []

    folder = finished_sweep(uri)
    assert [trial.status for trial in folder.trials()] == ["complete"] * 3
    assert folder.part_path("learn2pd").is_file()
    assert len(folder.outputs(2, "search")) == 8
    assert pq.read_table(folder.path / "outputs", filters=[("split", "=", "search")]).num_rows == 3 * 8
    assert mirrored(database, "stored") == [0, 1, 2, None]
    client, bucket = connect(), Bucket(f"s3://{BUCKET}")
    experiment = client.get_experiment_by_name("maskfront/stored").experiment_id
    (parent,) = client.search_runs([experiment], "tags.model != ''")
    report = bucket.get(f"mlflow/{experiment}/{parent.info.run_id}/artifacts/report.html")
    assert report == folder.report.read_bytes()

    outputs = Bucket(uri).written("outputs")
    assert run(*sweep).stdout == result.stdout
    assert (Bucket(uri).written("outputs"), mirrored(database, "stored")) == (outputs, [0, 1, 2, None])
    assert_refused(run(*sweep, "--set", "seed=1"), f"{uri} holds a sweep of other search items")

    Bucket(uri).delete("report.html")
    assert run("report", uri).stdout == f"{uri}/report.html\n"
    assert Bucket(uri).get("report.html").startswith(report[:100])
    recipe = {
        "rule": {"name": "learn2pd", "part": f"{uri}/parts/learn2pd.safetensors"},
        "length": 16,
        "block": 8,
    }
    generated = run("generate", "--model", "tiny", "--recipe", json.dumps(recipe), "sudoku 1200000000000021")
    assert generated.returncode == 0, generated.stderr


def test_a_writer_goes_on_from_what_the_last_one_left(uri):
    opened_early = SweepFolder(uri)
    first = finished(uri, trials := searched_trials(4))
    with first.locked():
        first.write_trial(late := replace(trials[3], trial=4))
    with opened_early.locked():
        assert opened_early.trials() == [*trials, late]
        assert opened_early.outputs(1, "holdout") == first.outputs(1, "holdout") != []
        opened_early.write_trials([*trials, late])
    assert Bucket(uri).written("journal") == Bucket(uri).written(".writers") == {}
    assert SweepFolder(Path(uri)).trials() == [*trials, late]


def test_what_cannot_take_a_sweep_is_refused_at_once(uri, monkeypatch):
    Bucket(uri).put("holiday/photo.jpg", b"sun")
    assert_refused(run("sweep", "--out", uri), f"{uri} holds files but no sweep")
    assert Bucket(uri).written().keys() == {"holiday/photo.jpg"}
    assert_refused(run("report", f"{uri}/absent"), "is not a sweep folder")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert_refused(run("sweep", "--out", uri), uri, "access to it")


@pytest.mark.filterwarnings("ignore:another sweep has just written")
class TestOneWriter:
    @pytest.fixture(autouse=True)
    def short_leases(self, monkeypatch):
        monkeypatch.setattr(lease, "LAPSE_S", 3.0)

    def test_a_second_is_refused_while_the_first_lives(self, uri):
        with SweepFolder(uri).locked(), pytest.raises(UserError, match="another sweep is writing"):
            ExitStack().enter_context(SweepFolder(uri).locked())

    def test_of_several_that_start_together_at_most_one_writes(self, uri):
        leases = [lease.Lease(Bucket(uri)) for _ in range(4)]
        with ThreadPoolExecutor(4) as threads:
            won = list(threads.map(lambda one: one.acquire() or bool(one.release()), leases))
        for one in leases:
            one.release()
        assert sum(won) <= 1

    def test_one_that_stood_still_is_replaced_and_then_writes_nothing(self, uri, monkeypatch):
        monkeypatch.setattr(lease.Lease, "_heartbeat", lambda self: None)
        stalled, began = SweepFolder(uri), time.monotonic()
        with stalled.locked():
            finished(uri, trials := searched_trials(3))
            assert time.monotonic() - began >= lease.LAPSE_S
            with pytest.raises(StoreError, match="another sweep has taken over"):
                stalled.write_trials([])
        assert SweepFolder(uri).trials() == trials


@contextmanager
def line_to(server, fate):
    """A URL for the server. `fate(path, deliver)` may deliver each request, and may return a reply."""

    class Line(http.server.BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = httpx.Request(
                self.command, server + self.path, content=body, headers=self.headers.items()
            )
            if reply := fate(self.path, lambda: client.send(request)):
                self.send_response(reply.status_code)
                self.end_headers()
                self.wfile.write(reply.content)

        do_GET = do_POST = do_PUT = do_PATCH = relay

        def log_message(self, *arguments):
            pass

    with (
        httpx.Client(trust_env=False, timeout=60) as client,
        http.server.ThreadingHTTPServer((HOST, 0), Line) as line,
    ):
        threading.Thread(target=line.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://{HOST}:{line.server_port}"
        finally:
            line.shutdown()


def test_mlflows_page_works_on_the_private_address_and_other_pages_do_not(server):
    def status(origin):
        headers = {"Host": f"{PRIVATE_IP}:5000", "Origin": origin}
        url = f"{server}/ajax-api/2.0/mlflow/experiments/search"
        return httpx.post(url, json={"max_results": 1}, headers=headers, trust_env=False).status_code

    assert [status(origin) for origin in (f"http://{PRIVATE_IP}:5000", "http://page.example")] == [200, 403]


def test_weights_may_take_longer_than_any_other_request(server, tmp_path, monkeypatch):
    model, slow = shutil.copytree(describe("tiny").checkpoint.folder, tmp_path / "model"), []
    folder = swept(tmp_path / "sweep", [point(0, {})], model=model, name="slow")

    def fate(path, deliver):
        if "/artifacts/" in path and path.endswith("model.safetensors"):
            slow.append(path)
            time.sleep(3.2)
        return deliver()

    with line_to(server, fate) as url:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "3")
        monkeypatch.setenv("MLFLOW_ENABLE_PROXY_MULTIPART_DOWNLOAD", "false")
        assert maskfront.publish(folder) == "slow@1"
        shutil.rmtree(model)
        assert load_pyfunc("slow@recommended").predict(SUDOKU)[0].startswith("12")
    assert (len(slow), os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"]) == (2, "3")


def test_mlflow_catches_up_by_itself_once_it_is_back(server, database, tmp_path, monkeypatch):
    folder, back, warnings = finished(tmp_path, searched_trials(3), name="outage"), threading.Event(), []
    with (
        line_to(server, lambda path, deliver: back.is_set() and deliver()) as url,
        closing(SyncThread(folder, folder.manifest(), warnings.append)) as mlflow_sync,
    ):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        mlflow_sync.update(folder.trials())
        wait_until(lambda: warnings)
        back.set()
        wait_until(lambda: mirrored(database, "outage") == [0, 1, 2, None])
        mlflow_sync.finish(folder.trials(), folder.front())
    assert len(warnings) == 1


def test_runs_whose_creation_was_never_answered_end_as_one_each(server, database, tmp_path, monkeypatch):
    """Such a request may have been carried out, or may arrive after it was made again."""
    folder, creations, late = finished(tmp_path, searched_trials(3), name="twins"), [], []

    def fate(path, deliver):
        if not path.endswith("runs/create"):
            return deliver()
        creations.append(path)
        if len(creations) in (1, 4):  # The parent's, and the second trial's.
            late.append(deliver)
            return None
        reply = deliver()
        return None if len(creations) == 3 else reply

    with line_to(server, fate) as url:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        mirror = MlflowSync(folder, folder.manifest())
        for _ in range(3):
            with pytest.raises(Exception, match="runs/create"):
                mirror.sync(folder.trials())
        mirror.sync(folder.trials())
        for deliver in late:
            deliver()
        assert mirrored(database, "twins") == [0, 1, 1, 2, None, None]
        mirror.sync(folder.trials(), folder.front())
        assert mirrored(database, "twins") == [0, 1, 2, None]
        client = connect()
        runs = client.search_runs([client.get_experiment_by_name("maskfront/twins").experiment_id])
    assert [(run.info.status, bool(run.data.metrics)) for run in runs] == [("FINISHED", True)] * 4


def test_a_trial_costs_the_same_requests_however_many_came_before(server, tmp_path, monkeypatch):
    folder, requests, costs = finished(tmp_path, trials := searched_trials(8), name="flat"), [], []
    with line_to(server, lambda path, deliver: requests.append(path) or deliver()) as url:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        mirror = MlflowSync(folder, folder.manifest())
        for count in range(1, len(trials) + 1):
            requests.clear()
            mirror.sync(trials[:count])
            costs.append(len(requests))
    assert len(set(costs[1:])) == 1
    assert not any("search" in path for path in requests)


def test_a_study_runs_and_resumes_in_a_bucket(uri, tmp_path):
    spec = two_tasks(tmp_path) | {"seed": 0}
    for backend in (ByTask(), ByTask()):
        with scripted(backend):
            maskfront.sweep(spec, out=uri, progress=False)
    study = maskfront.load_results(uri)
    assert backend.requests == []
    assert study.cells[1].start_from == ["tiny_easy_seed0"]
    assert study.cells[1].front.folder == f"{uri}/tiny_hard_seed0"
    assert study.transfers[0].recommended.label == "threshold(tau=0.8)"
    assert b"for all 2 tasks" in Bucket(uri).get("report.html")

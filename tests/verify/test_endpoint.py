"""`verify --endpoint` against a stub on 127.0.0.1. tests/serving/test_server.py has our own server."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from maskfront.records.folder import SweepFolder
from maskfront.verify import client
from tests.commands import assert_refused, run
from tests.verify.sweeps import verified

pytestmark = pytest.mark.slow


class Stub(ThreadingHTTPServer):
    """Answers with a sweep's stored outputs, unless `mishap` returns a status and a body."""

    request_queue_size = 64

    def __init__(self, answers):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.models, self.mishap = answers, ["served"], lambda count: None
        self.requests, self.open, self.most_open, self.lock = [], 0, 0, threading.Lock()

    def handle_error(self, request, client_address):
        """The client hangs up on a late reply."""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        models = self.server.models
        self.reply(*((200, {"data": [{"id": id_} for id_ in models]}) if models else (404, {})))

    def do_POST(self):
        stub, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with stub.lock:
            stub.requests.append((self.path, self.headers["Authorization"], body))
            stub.open += 1
            count, stub.most_open = len(stub.requests), max(stub.most_open, stub.open)
        mishap = stub.mishap(count)
        with stub.lock:
            stub.open -= 1
        text = stub.answers[body["messages"][-1]["content"] if "messages" in body else body["prompt"]]
        choice = {"message": {"content": text}} if "messages" in body else {"text": text}
        self.reply(*mishap or (200, {"choices": [choice]}))

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Location", f"{self.server.url}/elsewhere")
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def stub(original, monkeypatch):
    monkeypatch.setattr(client, "_FIRST_WAIT_S", 0.001)
    folder = SweepFolder(original)
    items = folder.items()
    with Stub({items[one.item]["prompt"]: one.text for one in folder.outputs(1, "holdout")}) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def ask(original, stub):
    return lambda *more: run("verify", f"{original}:1", "--endpoint", stub.url, *more)


def test_one_recipe_is_tested_against_the_stored_baseline(original, stub):
    report = verified(f"{original}:1", "--endpoint", stub.url)
    assert (report["confirmed"], report["baseline"], report["recipe"]["outputs_changed"]) == (True, None, 0)
    path, _, body = stub.requests[0]
    assert (path, len(stub.requests)) == ("/v1/chat/completions", 20)
    assert body == {"model": "served", "max_tokens": 16, "temperature": 0, "messages": body["messages"]}

    stub.answers = dict.fromkeys(stub.answers)
    report = verified(f"{original}:1", "--endpoint", f"{stub.url}/v1/chat/completions")
    assert (report["verdict"], report["model_got_worse"], report["recipe"]["quality"]) == ("worse", True, 0)


def test_plain_prompts_go_to_completions_once_for_each_seed(original, stub):
    verified(f"{original}:2", "--endpoint", stub.url, "--set", "task.chat=false")
    assert {(path, body["temperature"]) for path, _, body in stub.requests} == {("/v1/completions", 1.5)}
    assert len(stub.requests) == 40


def test_no_more_requests_are_open_than_allowed(ask, stub):
    together = threading.Barrier(4)
    stub.mishap = lambda count: (together.wait(60), time.sleep(0.02))[1]
    assert ask("--concurrency", 4).returncode == 0
    assert stub.most_open == 4


def test_a_key_is_sent_only_if_it_is_given_and_is_never_shown(ask, stub, monkeypatch):
    for variable in ("OPENAI_API_KEY", "MASKFRONT_API_KEY"):
        monkeypatch.setenv(variable, "for another server")
    ask()
    assert {key for _, key, _ in stub.requests} == {None}
    monkeypatch.setenv("MASKFRONT_ENDPOINT_KEY", "sesame")
    stub.requests.clear()
    stub.mishap = lambda count: (401, {"error": "sesame is wrong"})
    result = ask("--concurrency", 1)
    assert_refused(result, "answered 401", "[key] is wrong", "--api-key")
    assert [key for _, key, _ in stub.requests] == ["Bearer sesame"]
    assert "sesame" not in result.stderr + ask("--api-key", "open\nsesame").stderr


@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_passing_failure_is_retried_and_a_lasting_one_confirms_nothing(status, ask, stub):
    stub.mishap = lambda count: (status, {}) if count <= 2 else None
    assert (ask("--retries", 2).returncode, len(stub.requests)) == (0, 22)
    stub.requests.clear()
    result = ask("--retries", 1, "--concurrency", 1)
    assert (result.returncode, result.stdout, len(stub.requests)) == (1, "", 2)
    assert f"failed 2 times, last with status {status}" in result.stderr


def test_a_late_reply_and_a_closed_port_confirm_nothing(ask, stub, original, closed_port):
    released = threading.Event()
    stub.mishap = lambda count: released.wait(60) and None
    result = ask("--timeout-s", 0.2, "--retries", 0)
    released.set()
    assert (result.returncode, "no reply within 0.2 s" in result.stderr) == (1, True)
    result = run("verify", original, "--endpoint", f"http://127.0.0.1:{closed_port}/v1")
    assert (result.returncode, "failed 4 times, last with ConnectError" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ((200, b"<html>"), "sent no JSON"),
        ((200, {"choices": []}), "sent no completion"),
        ((200, {"choices": [{"message": {"content": [1]}}]}), "sent no completion"),
        ((200, [1]), "sent no completion"),
        ((400, {"error": "too long"}), "too long"),
        ((307, {}), "answered 307"),
    ],
)
def test_what_is_no_completion_is_refused_without_a_retry_or_a_redirect(reply, words, ask, stub):
    stub.mishap = lambda count: reply
    assert_refused(ask("--concurrency", 1), words)
    assert len(stub.requests) == 1


@pytest.mark.parametrize(("models", "words"), [(["one", "two"], "lists 2 models"), ([], "answered 404")])
def test_the_model_must_be_named_unless_the_server_lists_just_one(models, words, ask, stub):
    stub.models = models
    assert_refused(ask(), words, "--model")
    assert ask("--model", "two").returncode == 0
    assert {body["model"] for _, _, body in stub.requests} == {"two"}


def test_an_option_for_local_weights_is_refused(ask):
    assert_refused(ask("--dtype", "float32"), "--dtype has no effect with --endpoint")


@pytest.mark.parametrize("url", ["{}", "http://", "http://me:secret@{}", "http://{}99"])
def test_a_url_that_is_not_plain_is_refused(url, original, stub):
    result = run("verify", original, "--endpoint", url.format(stub.url.removeprefix("http://")))
    assert_refused(result, "--endpoint:")
    assert "secret" not in result.stderr

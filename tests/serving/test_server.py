"""One `maskfront serve`, driven by OpenAI's client and by Chromium. The last test stops it."""

import http.client
import json
import os
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import accumulate
from pathlib import Path
from types import SimpleNamespace

import httpx
import openai
import psutil
import pytest
from playwright.sync_api import expect

import maskfront
from maskfront.records.folder import finished_sweep
from maskfront.registry.publish import roll_back
from maskfront.serving.ports import free_port
from maskfront_workloads.tasks.puzzles import Puzzles
from tests.commands import assert_refused, run, sets
from tests.records.sweeps import MARKUP
from tests.serving import fronts
from tests.serving.fronts import SUDOKU, load_pyfunc, point, swept, usual_points
from tests.serving.servers import serving, wait_until
from tests.verify.sweeps import verified

# The client calls /v1/completions deprecated.
pytestmark = [pytest.mark.cluster, pytest.mark.filterwarnings("ignore:deprecated")]

KEY, QUEUE, ROOT = "open sesame", 24, Path(__file__).parents[2]
GATED, EXPLOSIVE, POISONOUS = "puzzles:20", "puzzles:21", "puzzles:22"
SWEPT = [
    "{length: 16, rule: quota}",
    "{length: 16, rule: tracelock, block: 8}",
    "{length: 16, rule: {name: threshold, tau: 0.8}, guidance: cfg, block: 8, cache: dual}",
    "{length: 16, rule: {name: quota, per_step: 2}, temperature: 1.0}",
]


@pytest.fixture(scope="module")
def world(tmp_path_factory, empty_store):
    """Version 1 is a real sweep. The aliases are on version 2, which has a point for each test's need."""
    folder = tmp_path_factory.mktemp("served")
    gate = folder / "gate"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MASKFRONT_HOME", str(shutil.copytree(empty_store, folder / "home")))
        patch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
        recipes = [word for recipe in SWEPT for word in ("--recipe", recipe)]
        settings = sets(dtype="float32", seed=3, repeats=2, items__timing=1, workers="{max: 1, gpus: 0}")
        rows = [item.prompt.replace(" ", "\t", 1) for item in Puzzles(count=150).load(chat=True, seed=0).test]
        (folder / "items.tsv").write_text("kind\ttext\tanswer\n" + "".join(f"{row}\t1\n" for row in rows))
        task = {
            "name": "pattern",
            "data": str(folder / "items.tsv"),
            "template": "{kind} {text}",
            "stop": "D",
        }
        what = ["--model", "tiny", "--task", json.dumps(task), "--items", 100, "--out", folder / "real"]
        result = run("eval", *what, *recipes, *settings)
        assert result.returncode == 0, result.stderr
        maskfront.publish(folder / "real", "puzzles", allow_unconfirmed=True)
        special = [
            point(20, {"rule": {"name": "tests.serving.rules:Gated", "gate": str(gate)}, "length": 96}),
            point(21, {"rule": "tests.sweeps.faulty:Explosive"}).model_copy(update={"label": MARKUP}),
            point(22, {"rule": "tests.serving.rules:Poisonous"}),
        ]
        with pytest.warns(UserWarning, match="code is not published"):
            maskfront.publish(swept(folder / "made", [*usual_points(), *special]), allow_unconfirmed=True)
        with (
            (folder / "log").open("w") as log,
            serving(
                "puzzles",
                "--max-queue",
                QUEUE,
                "--max-body-bytes",
                20000,
                "--reload-wait-s",
                120,
                key=KEY,
                stderr=log,
            ) as server,
            openai.OpenAI(
                base_url=f"{server.url}/v1",
                api_key=KEY,
                max_retries=0,
                timeout=120,
                http_client=openai.DefaultHttpxClient(trust_env=False),
            ) as client,
        ):
            yield SimpleNamespace(folder=folder, gate=gate, server=server, client=client)


@pytest.fixture
def client(world):
    return world.client


@pytest.fixture
def server(world):
    return world.server


@pytest.fixture
def gate(world):
    world.gate.touch()
    yield world.gate
    world.gate.unlink(missing_ok=True)


@pytest.fixture(scope="module")
def local():
    return maskfront.load("tiny", device="cpu", dtype="float32")


def complete(client, model="puzzles", prompt=SUDOKU, ours=None, **more):
    return client.completions.create(model=model, prompt=prompt, extra_body=ours, **more)


def chat(client, content=SUDOKU, **more):
    return client.chat.completions.create(
        model="puzzles", messages=[{"role": "user", "content": content}], **more
    )


def test_the_served_text_is_the_sweeps_held_out_output(world, client):
    folder = finished_sweep(world.folder / "real")
    prompts = {item: row["prompt"] for item, row in folder.items().items()}
    outputs = [output for trial in range(len(SWEPT)) for output in folder.outputs(trial, "holdout")]
    outputs = [output for output in outputs if output.item in sorted(prompts)[:24]]
    assert len(outputs) == 24 * (3 + 2)

    def served(output):
        reply = complete(client, f"puzzles@1:{output.trial}", prompts[output.item], n=output.repeat + 1)
        return reply.choices[output.repeat].text, reply.maskfront["passes"] if output.repeat == 0 else None

    outputs.sort(key=lambda output: output.item)  # So that unlike recipes meet in the batches.
    with ThreadPoolExecutor(8) as clients:
        replies = list(clients.map(served, outputs))
    assert replies == [(one.text, one.work.passes if one.repeat == 0 else None) for one in outputs]
    assert len({output.text for output in outputs if output.trial == 3}) > 24


def test_verify_gets_the_stored_outputs_of_a_recipe_and_its_baseline(world, server):
    asked = ["--endpoint", server.url, "--api-key", KEY]
    report = verified("puzzles@1:3", *asked)  # It samples, and no alias is on its version.
    assert report["model"] == "puzzles@1:3"
    assert (report["recipe"]["outputs_changed"], report["baseline"]["outputs_changed"]) == (0, 0)
    assert report["recipe"]["passes"] == report["recipe"]["stored_passes"]
    assert_refused(run("verify", f"{world.folder / 'real'}:2", *asked), "does not serve trial")
    assert_refused(run("verify", "puzzles@1", *asked[:2]), "answered 401")


def test_both_routes_answer_in_openais_shapes_and_name_the_recipe(client, local):
    recipe = usual_points()[fronts.RECOMMENDED].recipe
    expected, asked = local.generate(SUDOKU, recipe), len(local.request(SUDOKU).prompt_ids)
    text, talk = (
        complete(client, user="me", presence_penalty=0),
        chat(client, [{"type": "text", "text": SUDOKU}]),
    )
    openai.types.Completion.model_validate(text.to_dict())
    openai.types.chat.ChatCompletion.model_validate(talk.to_dict())
    assert text.choices[0].text == talk.choices[0].message.content == expected.text
    for reply in (text, talk):
        assert reply.usage.to_dict() == {
            "prompt_tokens": asked,
            "completion_tokens": 16,
            "total_tokens": asked + 16,
        }
        facts = {
            "name": "puzzles@2:1",
            "version": 2,
            "recipe": recipe,
            "passes": expected.passes,
            "confirmed": True,
        }
        assert reply.maskfront.items() >= facts.items()
    assert text.choices[0].finish_reason == "length"
    assert chat(client, "shuffle CAFE").choices[0].finish_reason == "stop"


def test_the_models_are_the_name_and_its_aliases(client):
    served = {model.id: model.maskfront["trial"] for model in client.models.list()}
    assert served == {
        "puzzles": fronts.RECOMMENDED,
        "puzzles@recommended": fronts.RECOMMENDED,
        "puzzles@best": fronts.BEST,
        "puzzles@fastest": fronts.RISKY,
    }
    assert client.models.retrieve("puzzles@1").maskfront["version"] == 1
    assert (
        complete(client, "puzzles@fastest").maskfront.items()
        >= {"confirmed": False, "verdict": "worse"}.items()
    )
    for unknown in ("gpt-4", "puzzles@cheapest", "puzzles@9", "puzzles:99", "a/b"):
        with pytest.raises(openai.NotFoundError, check=lambda error: error.code == "model_not_found"):
            complete(client, unknown)


@pytest.mark.parametrize("trial", [fronts.BASELINE, fronts.REVOKING])
def test_a_stream_joins_to_the_whole_answer(client, trial):
    model, prompts = f"puzzles:{trial}", [SUDOKU, "shuffle BEAD"]
    whole = complete(client, model, prompts, n=2)
    *chunks, last = complete(client, model, prompts, n=2, stream=True, stream_options={"include_usage": True})
    for choice in whole.choices:
        own = [chunk.choices[0] for chunk in chunks if chunk.choices[0].index == choice.index]
        assert "".join(piece.text for piece in own) == choice.text
        assert [piece.finish_reason for piece in own] == [None] * (len(own) - 1) + [choice.finish_reason]
    assert (len(chunks) > 4) == (trial == fronts.BASELINE)  # Saber may revoke any token until the end.
    assert (last.choices, last.usage, last.maskfront["passes"]) == (
        [],
        whole.usage,
        whole.maskfront["passes"],
    )


def test_the_chat_stream_works_with_the_clients_own_helper(client):
    messages = [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": "shuffle CAFE"}]
    with client.chat.completions.stream(model="puzzles", messages=messages, n=2) as stream:
        choices = stream.get_final_completion().choices
    expected = chat(client, "shuffle CAFE").choices[0].message.content
    assert [(one.message.role, one.message.content) for one in choices] == [("assistant", expected)] * 2


@pytest.mark.parametrize("stream", [False, True])
def test_max_tokens_and_stop_cut_the_answer_and_save_passes(client, stream):
    def ask(**cut):
        chunks = (
            list(complete(client, GATED, stream=True, **cut)) if stream else [complete(client, GATED, **cut)]
        )
        last = chunks[-1]
        assert last.maskfront["recipe"]["length"] == 96
        return (
            "".join(one.choices[0].text for one in chunks),
            last.choices[0].finish_reason,
            last.maskfront["passes"],
        )

    full, _, passes = ask(max_tokens=1000)
    stop = full[2:4]
    assert passes > 5
    assert ask(max_tokens=5) == (full[:5], "length", 5)
    assert ask(stop=["never", stop]) == (full[: full.index(stop)], "stop", full.index(stop) + 2)


def test_a_load_generator_gets_the_length_that_it_asks_for_and_the_usage_so_far(client):
    """The parameters are those of guidellm and of `vllm bench serve`."""
    ours = {"ignore_eos": True, "stop": None, "repetition_penalty": 1.0, "logprobs": None}
    options = {"include_usage": True, "continuous_usage_stats": True}
    assert complete(client, prompt="shuffle CAFE").usage.completion_tokens == 4
    *chunks, last = complete(
        client, "puzzles:baseline", "shuffle CAFE", ours, max_tokens=12, stream=True, stream_options=options
    )
    texts = accumulate(chunk.choices[0].text for chunk in chunks)
    assert all(
        chunk.usage.completion_tokens >= len(text) > 0 for chunk, text in zip(chunks, texts, strict=True)
    )
    assert chunks[0].usage.completion_tokens < chunks[-1].usage.completion_tokens == 12
    assert (last.usage, last.maskfront["overrides"]) == (chunks[-1].usage, ["ignore_eos"])


def test_sampling_that_differs_from_the_recipes_is_marked_and_follows_the_seed(client):
    def texts(**sampling):
        reply = complete(client, prompt="shuffle ABCDEFGH", n=4, temperature=1.2, **sampling)
        assert reply.maskfront["confirmed"] is False
        assert reply.maskfront["overrides"] == ["temperature", *["top_p"] * ("top_p" in sampling)]
        return [choice.text for choice in reply.choices]

    assert texts(seed=-1) == texts(seed=-1) != texts(seed=2)
    assert texts() != texts()
    assert len(set(texts(top_p=0))) == 1 < len(set(texts(seed=1)))
    assert complete(client, temperature=1e-320).choices == complete(client).choices
    assert complete(client, temperature=0, top_p=0.5, seed=1234).maskfront["confirmed"] is True


def test_a_latency_budget_gets_the_best_point_that_fits(client):
    assert complete(client, ours={"max_latency_ms": 1e6}).maskfront["trial"] == fronts.BEST
    budget = complete(client, f"puzzles:{fronts.FASTEST}").maskfront["expected_latency_ms"] / 2
    assert complete(client, ours={"max_latency_ms": budget}).maskfront["trial"] == fronts.RISKY
    with pytest.raises(openai.BadRequestError, match="no recipe is expected"):
        complete(client, ours={"max_latency_ms": 0.001})


def test_a_steered_recipe_takes_targets_with_each_request(world, client, local):
    steered, texts = usual_points()[fronts.STEERED].recipe_in(str(world.folder / "made")), set()
    for targets in ({"tone": "warm"}, {"tone": "cold", "topic": "sky"}):
        reply = complete(client, f"puzzles:{fronts.STEERED}", "shuffle ABCDEFGH", {"attributes": targets})
        aimed = steered | {"steering": steered["steering"] | {"attributes": targets}}
        assert reply.choices[0].text == local.generate("shuffle ABCDEFGH", aimed).text
        assert reply.maskfront["confirmed"] is (targets == {"tone": "warm"})
        texts.add(reply.choices[0].text)
    assert len(texts) == 2


def test_refusals_have_openais_shape_and_status(client, server):
    with pytest.raises(openai.BadRequestError) as refused:
        chat(client, logprobs=True)
    assert (refused.value.param, refused.value.code) == ("logprobs", "unsupported_parameter")
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="guess").models.list()
    post, large = server.http.post, b" " * 20001
    replies = [
        post("/v1/completions", content=b"{"),
        post("/v1/completions", json={"model": "puzzles", "prompt": "A" * 120, "stream": True}),
        post("/v1/completions", json={"model": "puzzles", "prompt": SUDOKU, "n": QUEUE + 1}),
        post("/v1/completions", content=large),
        post("/v1/completions", content=iter([large[:9000], large[9000:]])),
        post("/v1/completions", json={"model": "puzzles", "prompt": SUDOKU}, headers={"Authorization": ""}),
        server.http.get("/metrics", headers={"Authorization": ""}),
        post("/v1/embeddings"),
        server.http.get("/v1/completions"),
    ]
    assert [(reply.status_code, reply.json()["error"]["code"]) for reply in replies] == [
        (400, "invalid_json"),
        (400, "context_length_exceeded"),
        (400, "too_many_choices"),
        *[(413, "body_too_large")] * 2,
        *[(401, "invalid_api_key")] * 2,
        (404, "unknown_url"),
        (405, "unknown_url"),
    ]
    for path in ("/health", "/ready"):
        assert server.http.get(path, headers={"Authorization": ""}).status_code == 200


def test_a_failing_decode_fails_alone_in_a_shared_batch(client, gate):
    with complete(client, GATED, stream=True) as held:
        with pytest.raises(openai.InternalServerError, match="boom"):
            complete(client, EXPLOSIVE)
        assert complete(client).choices[0].text.startswith("12")
        gate.unlink()
        assert "".join(chunk.choices[0].text for chunk in held) == complete(client, GATED).choices[0].text


def test_a_full_queue_is_refused_and_clients_that_leave_free_their_slots(client, server, gate):
    left = server.metric("requests_total", status="499")
    with ExitStack() as clients:
        clients.enter_context(complete(client, GATED, stream=True))
        waiting = clients.enter_context(
            closing(http.client.HTTPConnection(server.url.removeprefix("http://")))
        )
        body = json.dumps({"model": GATED, "prompt": SUDOKU, "n": QUEUE - 1})
        waiting.request("POST", "/v1/completions", body, {"Authorization": f"Bearer {KEY}"})
        wait_until(lambda: server.metric("engine_decodes") == QUEUE)
        with pytest.raises(openai.RateLimitError, match="queue holds") as refused:
            complete(client)
        assert int(refused.value.response.headers["Retry-After"]) >= 1
    wait_until(lambda: server.metric("engine_decodes") == server.metric("queue") == 0, 60)
    assert server.metric("requests_total", status="499") == left + 2
    assert complete(client, n=QUEUE).choices


def test_it_follows_the_aliases_without_reloading_or_dropping(world, client, server, gate):
    def version():
        return complete(client).maskfront["version"]

    actors = server.processes("ray::StreamingWorker")
    with complete(client, GATED, stream=True) as held:
        assert run("rollback", "puzzles").returncode == 0
        wait_until(lambda: version() == 1)
        gate.unlink()
        assert list(held)[-1].maskfront["version"] == 2
    maskfront.publish(swept(world.folder / "other", usual_points()[:2], dtype="bfloat16"))
    wait_until(lambda: server.metric("aliases_stale"))
    assert version() == 1
    assert run("rollback", "puzzles", "--to", 2).returncode == 0
    wait_until(lambda: version() == 2)
    assert server.metric("alias_version", alias="best") == 2
    assert len(actors) == 1
    assert server.processes("ray::StreamingWorker") == actors
    wait_until(
        lambda: "puzzles@3 is not served: it was measured in bfloat16" in (world.folder / "log").read_text()
    )


def test_with_apply_prompt_a_bare_question_gets_the_scored_output_here_and_from_pyfunc(world, client):
    with pytest.warns(UserWarning, match="takes the question alone, unlike puzzles@2"):
        version = maskfront.publish(
            world.folder / "real", "puzzles", allow_unconfirmed=True, apply_prompt=True
        )
    assert "takes the whole prompt" in run("rollback", "puzzles").stderr
    folder = finished_sweep(world.folder / "real")
    items, outputs = folder.items(), [one for one in folder.outputs(3, "holdout") if one.repeat == 0]
    rows = [
        dict(zip(("kind", "text"), items[one.item]["prompt"].split(" ", 1), strict=True)) for one in outputs
    ]

    def served(row):
        question = [{"role": "user", "content": row["text"]}]
        reply = client.chat.completions.create(
            model=f"{version}:3", messages=question, extra_body={"inputs": {"kind": row["kind"]}}
        )
        assert reply.maskfront["overrides"] == []
        return reply.choices[0].message.content

    with ThreadPoolExecutor(8) as clients:
        replies = list(clients.map(served, rows))
    assert replies == [one.text.partition("D")[0] for one in outputs] != [one.text for one in outputs]
    assert len(replies) == 100
    with warnings.catch_warnings(action="ignore"):  # This recipe samples, and need not be confirmed.
        assert load_pyfunc(version.replace("@", "/"), model_config={"point": 3}).predict(rows) == replies
    report = verified(f"{version}:baseline", "--endpoint", world.server.url, "--api-key", KEY)
    assert (report["confirmed"], report["recipe"]["outputs_changed"]) == (True, 0)
    assert complete(client, "puzzles@1", rows[0]["text"]).maskfront["overrides"] == ["prompt"]
    wait_until(lambda: complete(client).maskfront["version"] == 2)


def test_the_playground_shows_two_recipes_denoising(tab, client, server):
    page = tab.page
    page.goto(server.url)
    expect(page.get_by_label("API key")).to_be_focused()
    expect(page.get_by_role("alert")).to_be_hidden()
    page.keyboard.type("sésame€\n")
    expect(page.get_by_role("alert")).to_have_text("That key was not accepted.")
    page.keyboard.type(f"{KEY}\n")
    expect(page.get_by_label("Prompt")).to_have_value(SUDOKU)
    expect(page.get_by_label("Prompt")).to_be_focused()
    tab.errors.clear()  # The 401s that made it ask.
    page.get_by_role("button", name="Denoise").click()
    expect(page.locator(".side").first.locator(".token.masked").first).to_be_visible()
    replies = [complete(client, f"puzzles:{role}") for role in ("baseline", "recommended")]
    expect(page.locator(".status")).to_contain_text(
        [f"Done in {one.maskfront['steps']} steps" for one in replies]
    )
    expect(page.locator(".answer")).to_have_text([reply.choices[0].text for reply in replies])
    expect(page.locator(".canvas .token.settled")).to_have_count(32)
    assert (tab.errors, tab.blocked) == ([], [])

    page.get_by_label("Recipe").last.press("End")
    expect(page.locator(".side").last.locator(".token:not(.masked)")).to_have_count(0)
    expect(page.locator(".answer")).to_have_text([replies[0].choices[0].text, ""])
    page.get_by_label("Recipe").last.select_option(label=MARKUP)
    page.get_by_label("Prompt").click()
    page.keyboard.press("Control+A")
    page.keyboard.type("<img src=x>")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".status.failed")).to_contain_text(["cannot read '<img src=x>'"] * 2)
    expect(page.locator("img")).to_have_count(0)


def test_the_playground_follows_an_alias_on_a_phone_and_says_when_the_server_is_gone(phone, client, server):
    page = phone.page
    page.emulate_media(color_scheme="dark")
    page.goto(server.url)
    page.get_by_label("API key").press_sequentially(KEY)
    page.get_by_role("button", name="Continue").tap()
    expect(page.locator("#about")).to_contain_text("version 2")
    try:
        roll_back("puzzles", 1)
        wait_until(lambda: complete(client).maskfront["version"] == 1)
        page.get_by_label("Show each step").tap()
        page.get_by_role("button", name="Denoise").tap()
        expect(page.locator(".evidence")).to_contain_text(["puzzles@1:"] * 2)
        expect(page.locator(".status")).to_contain_text(["Done in"] * 2)
    finally:
        roll_back("puzzles", 2)
        wait_until(lambda: complete(client).maskfront["version"] == 2)
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 22, 29)")
    assert page.evaluate("document.documentElement.scrollWidth") == 375

    page.route("**/v1/*", lambda route: route.abort())
    page.get_by_role("button", name="Denoise").tap()
    expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached.")


def test_it_listens_on_loopback_alone_and_only_the_actor_has_torch(server):
    def has_torch(process):
        return any("libtorch" in mapped.path for mapped in process.memory_maps())

    everyone = [psutil.Process(server.process.pid), *server.processes()]
    listeners = {
        one.laddr.ip for process in everyone for one in process.net_connections() if one.status == "LISTEN"
    }
    assert {address.removeprefix("::ffff:") for address in listeners} == {"127.0.0.1"}
    assert list(filter(has_torch, everyone)) == server.processes("ray::StreamingWorker")


def test_a_killed_actor_is_replaced_and_its_requests_are_finished_or_told_to_retry(client, server, gate):
    with ThreadPoolExecutor(1) as thread, complete(client, GATED, stream=True) as held:
        whole = thread.submit(complete, client, GATED)
        wait_until(lambda: server.metric("engine_decodes") == 2)
        server.processes("ray::StreamingWorker")[0].kill()
        with pytest.raises(openai.APIError, match="has died"):
            list(held)
        with pytest.raises(openai.InternalServerError) as refused:
            complete(client, ours={"max_latency_ms": 1e6})
        assert (refused.value.status_code, refused.value.response.headers["Retry-After"]) == (503, "3")
        assert [server.http.get(path).status_code for path in ("/ready", "/health")] == [503, 200]
        gate.unlink()
        assert whole.result().choices == complete(client, GATED).choices
    assert server.http.get("/ready").is_success
    assert (server.metric("worker_deaths"), server.metric("queue")) == (1, 0)


def test_a_lasting_cuda_error_gets_503_and_a_new_worker(client, server):
    (poisoned,), deaths = server.processes("ray::StreamingWorker"), server.metric("worker_deaths")
    with pytest.raises(openai.InternalServerError) as refused:
        complete(client, POISONOUS)
    assert (refused.value.status_code, refused.value.code) == (503, "backbone_unavailable")
    assert server.http.get("/ready").status_code == 503
    assert complete(client).choices[0].text.startswith("12")
    assert poisoned not in server.processes("ray::StreamingWorker")
    assert server.metric("worker_deaths") == deaths + 1


def test_sigterm_finishes_open_requests_and_refuses_new_ones(client, server, gate):
    children = server.processes()
    with complete(client, GATED, stream=True) as held:
        server.process.terminate()
        wait_until(lambda: server.http.get("/ready").status_code == 503)
        with pytest.raises(openai.InternalServerError, match="shutting down"):
            complete(client)
        gate.unlink()
        assert list(held)[-1].choices[0].finish_reason
    assert server.process.wait(120) == 0
    survivors = psutil.wait_procs(children, timeout=60)[1]
    assert [process.cmdline() for process in survivors if process.status() != psutil.STATUS_ZOMBIE] == []
    with pytest.raises(httpx.TransportError):
        server.http.get("/health")
    port = httpx.URL(server.url).port
    assert free_port("127.0.0.1", port) == port  # At once, though its connections linger.

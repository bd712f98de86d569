"""Follows docs/production.md from top to bottom, with nothing changed but the server's port."""

import json
import re
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, redirect_stdout
from io import StringIO
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from maskfront.cli.tables import duration
from maskfront.records.folder import finished_sweep
from maskfront.registry.prompts import parse_prompt
from maskfront_workloads.tiny_block.chains import is_solved
from tests.commands import run
from tests.serving.servers import serving

pytestmark = pytest.mark.cluster

GUIDE = (Path(__file__).parents[2] / "docs" / "production.md").read_text()
DOCUMENTED_URL = "http://127.0.0.1:8000"


class Reader:
    """Does what each block of the guide says, and keeps what was printed."""

    def __init__(self, stack):
        self._stack, self.server, self.printed = stack, None, {}

    def follow(self, language, block):
        if DOCUMENTED_URL in block:
            block = block.replace(DOCUMENTED_URL, self.server.url)
        {"python": self._execute, "yaml": self._append, "bash": self._run}[language](block)

    def _execute(self, block):
        with redirect_stdout(StringIO()) as out:
            exec(block, {})
        self.printed.setdefault("python", []).append(out.getvalue())

    def _append(self, block):
        with Path(re.match(r"# ([\w.]+)", block)[1]).open("a") as file:
            file.write(block)

    def _run(self, block):
        for line in block.splitlines():
            program, command, *arguments = shlex.split(line, comments=True)
            assert program == "maskfront"
            if command == "serve":  # `serving` adds `--port 0`, which comes later and so counts.
                self.server = self._stack.enter_context(serving(*arguments))
                continue
            result = run(command, *arguments)
            assert result.returncode == 0, f"{line}\n{result.stdout}\n{result.stderr}"
            self.printed.setdefault(command, []).append(result.stdout)


@pytest.fixture(scope="module")
def followed(tmp_path_factory, empty_store):
    folder = tmp_path_factory.mktemp("guide")
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        patch.setenv("MASKFRONT_HOME", str(shutil.copytree(empty_store, folder / "home")))
        patch.setenv("no_proxy", "127.0.0.1")
        patch.chdir(folder)
        reader = Reader(stack)
        for language, block in re.findall(r"^```(\w*)\n(.*?)^```$", GUIDE, re.MULTILINE | re.DOTALL):
            reader.follow(language, block)
        sweep = finished_sweep(folder / "chains-sweep")
        yield SimpleNamespace(
            folder=folder, sweep=sweep, front=sweep.front(), server=reader.server, printed=reader.printed
        )


def test_a_wider_block_keeps_the_baselines_results_in_fewer_passes(followed):
    front = followed.front
    wide = [one for one in front.front if one.verdict == "confirmed" and one.recipe["block"] > 4]
    assert (front.baseline.quality, front.baseline.recipe["block"], front.holdout.items) == (1, 4, 100)
    assert min(one.metrics["passes"] for one in wide) < 0.8 * front.baseline.metrics["passes"]
    assert "7+5=2;3*2=6;" in followed.printed["sweep"][0]


def test_the_recommendation_has_its_latency_and_cost_under_the_load(followed):
    figures = followed.front.recommended.under_load
    assert figures.requests == 16
    assert figures.cost_per_million_tokens == pytest.approx(1e6 * 0.10 / (3600 * figures.tokens_per_s))
    assert f"{duration(figures.mean_s)} under load" in followed.printed["publish"][0]


def test_bare_questions_get_all_the_scored_outputs(followed):
    items, outputs = (
        followed.sweep.items(),
        followed.sweep.outputs(followed.front.recommended.trial, "holdout"),
    )

    questions = {item: parse_prompt(row["prompt"])[0][-1] for item, row in items.items()}
    assert sum(is_solved(questions[one.item]["content"], one.text) for one in outputs) > 90

    def ask(output, stream=False):
        body = {"model": "chains", "messages": [questions[output.item]], "stream": stream}
        return followed.server.http.post("/v1/chat/completions", json=body).raise_for_status()

    with ThreadPoolExecutor(16) as clients:
        replies = [reply.json() for reply in clients.map(ask, outputs)]
    assert [reply["choices"][0]["message"]["content"] for reply in replies] == [one.text for one in outputs]
    assert [reply["maskfront"]["confirmed"] for reply in replies] == [True] * 100

    events = [json.loads(line[6:]) for line in ask(outputs[0], True).text.splitlines() if "{" in line]
    pieces = [event["choices"][0]["delta"].get("content") or "" for event in events]
    assert "".join(pieces) == outputs[0].text
    assert sum(map(bool, pieces)) > 1


def test_the_guides_client_gets_a_right_and_confirmed_answer(followed):
    working, confirmed = followed.printed["python"][-1].split()
    assert (is_solved("3+4*2+9+5+8*3+7+6", working), confirmed) == (True, "True")


def test_the_same_weights_pass_the_gate_here_and_behind_the_server(followed):
    here, served = followed.printed["verify"]
    for report in (here, served):
        assert "the baseline gives every stored output.\nCONFIRMED" in report
    assert followed.server.url in served


def test_the_export_has_the_recommended_settings_and_says_what_differs(followed):
    recipe = followed.front.recommended.recipe
    config = yaml.safe_load((followed.folder / "chains-sglang" / "recipe.yaml").read_text())
    assert config == {"block_size": recipe["block"], "threshold": recipe["rule"]["tau"]}
    for words in ("--max-running-requests 4 ", "clients must send it whole", "maskfront verify chains@1:"):
        assert words in followed.printed["export"][0]

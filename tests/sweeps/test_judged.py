"""A judge behind an endpoint scores and ranks recipes from the scorer actors."""

import json
import threading
from http.server import ThreadingHTTPServer

import pytest

from tests.commands import run, sets
from tests.tasks.test_judge import Handler, material


def counts_distinct_letters(question):
    texts = material(question)
    if "response" in texts:
        return "5" if len(set(texts["response"])) == 6 else "1"
    return "A" if len(set(texts["response_A"])) >= len(set(texts["response_B"])) else "B"


@pytest.mark.usefixtures("ray_cluster")
def test_eval_gives_each_recipe_its_average_rank(tmp_path):
    rows = [{"instruction": f"shuffle {'ABCDEFGHIJKLMNOP'[at : at + 6]}"} for at in range(8)]
    (data := tmp_path / "prompts.json").write_text(json.dumps(rows))
    recipes = [f"--recipe={{rule: {{name: quota, per_step: {count}}}, length: 16}}" for count in (1, 16)]
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.statuses, server.temperatures = [], [], []
        server.verdict = counts_distinct_letters
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        task = json.dumps({"name": "judge", "data": str(data), "model": "any", "endpoint": url})
        settings = sets(items__timing=1, workers__gpus=0)
        try:
            result = run("eval", "--model", "tiny", "--task", task, *recipes, "--json", *settings)
        finally:
            server.shutdown()
    assert result.returncode == 0, result.stderr
    hasty, careful = sorted(json.loads(result.stdout)["front"], key=lambda point: -point["trial"])
    assert careful["quality"] == 1 > hasty["quality"]
    assert careful["average_rank"] < 1.5 < hasty["average_rank"] == 3 - careful["average_rank"]

"""The actors run the code that the driver hashed, whatever the files hold by then."""

import pytest

from maskfront.config.spec import read_spec
from maskfront.sweeps.planning.planner import make_plan
from maskfront.sweeps.run import run_sweep
from tests.user_code.conftest import project  # noqa: F401

RULE = """
import width
from maskfront.methods import Move, Rule

class Mine(Rule):
    def step(self, canvas, seen):
        return Move(canvas.masked[: 2 * width.N])
"""
SCORER = "def mark(output, answer):\n    import weight\n    return 0.5 * weight.W\n"


@pytest.mark.usefixtures("ray_cluster")
def test_code_that_is_edited_while_ray_starts_does_not_run(project, tmp_path):  # noqa: F811
    project.write(mine=RULE, width="N = 2", marks=SCORER, weight="W = 0.5")
    (tmp_path / "items.csv").write_text("prompt\n" + "".join(f"shuffle A{end}\n" for end in "BCDE"))
    files = {"data": str(tmp_path / "items.csv"), "function": f"{project.path / 'marks.py'}:mark"}
    spec = {
        "model": "tiny",
        "task": {"name": "function", **files},
        "items": {"holdout": 0, "timing": 1},
        "baseline": {"rule": "mine:Mine", "length": 16, "stop_at_eos": False},
        "space": {"rule": ["threshold"]},
        "budget": {"trials": 1},
        "workers": {"gpus": 0, "max": 1},
    }
    plan = make_plan(read_spec(spec), tmp_path / "out")
    assert "mine:Mine" in plan.sources
    project.write(
        mine=RULE.replace("2 *", "1 *"), width="N = 1", marks=SCORER.replace("0.5", "0.1"), weight="W = 0.1"
    )
    baseline = run_sweep(plan).baseline
    assert (baseline.quality, baseline.metrics["steps"]) == (0.25, 4)

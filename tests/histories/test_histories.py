import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_after_any_history_the_record_is_true_or_the_folder_is_refused():
    command = [sys.executable, "-m", "tests.histories", "8"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    counts = json.loads(result.stdout)
    assert counts["records checked"] >= counts["histories that end finished"] > 4
    assert counts["runs killed"]

"""Local copies of public benchmarks. Their licences differ from ours, so they live outside the repository."""

import json
import os
from pathlib import Path

import pytest

FOLDER = Path(os.environ.get("MASKFRONT_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def data_file(name):
    """The path of a file in that folder. The test is skipped if it is not there."""
    if not (FOLDER / name).is_file():
        pytest.skip(f"{name} is not in {FOLDER}; set MASKFRONT_TEST_DATA to a folder that has it")
    return str(FOLDER / name)


def graded(name):
    """Real outputs, each with its `reference` and the verdict `correct` of whoever published it."""
    return [json.loads(line) for line in Path(data_file(f"graded/{name}.jsonl")).read_bytes().splitlines()]

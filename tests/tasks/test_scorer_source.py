"""An upgrade must not make a stored sweep look as if its scorer had changed. A user's edit must."""

from pathlib import Path

import pytest

from maskfront import plugins
from maskfront_workloads.tasks.puzzles import Puzzles


class Mine(Puzzles):
    pass


@pytest.mark.parametrize("name", sorted(set(plugins.names("tasks")) - {"attributes", "function"}))
def test_the_code_of_a_built_in_task_is_no_part_of_its_source(name):
    assert plugins.load("tasks", name).model_construct().scorer_source() == b""


def test_the_file_of_a_users_subclass_is():
    assert Mine().scorer_source() == Path(__file__).read_bytes()

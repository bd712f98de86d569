import asyncio
import shutil
from types import SimpleNamespace

from maskfront.runtime.file_receiver import FileReceiver
from maskfront.runtime.file_sync import SettingsFiles
from maskfront.tasks import Item
from maskfront_workloads.tasks.own_data import Function
from maskfront_workloads.tasks.user_function import UserFunction


class Actor:
    """A `FileReceiver` behind the calls of a Ray handle."""

    def __getattr__(self, name):
        async def remote(*arguments):
            return getattr(FileReceiver(), name)(*arguments)

        return SimpleNamespace(remote=remote)


def test_a_node_without_the_files_gets_a_copy_and_runs_the_text_that_was_hashed(project, tmp_path):
    project.write(marks="import weight\ndef mark(output, answer): return 0.5 * weight.W", weight="W = 0.5")
    task = Function(function=f"{project.path / 'marks.py'}:mark")
    task.scorer_source()
    project.write(marks="def mark(output, answer): return 0", weight="W = 0")
    files = SettingsFiles(task)
    project.restart()
    shutil.rmtree(project.path)
    moved = asyncio.run(files.deliver(Actor(), "node")).function
    assert moved.startswith(str(tmp_path / "home" / "shipped"))
    assert UserFunction(moved)(Item("", None), "") == 0.25

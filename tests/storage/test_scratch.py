import subprocess
import sys
import tempfile
from pathlib import Path

from maskfront.storage.scratch import scratch_folder

HOLDER = """
from maskfront.storage.scratch import scratch_folder
with scratch_folder("test") as folder:
    print(folder, flush=True)
    input()
"""


def test_the_folder_of_a_killed_process_is_cleared_and_that_of_a_live_one_is_not(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HOLDER], **pipes) as holder:
        theirs = Path(holder.stdout.readline().strip())
        with scratch_folder("test") as ours, scratch_folder("test"):
            assert theirs.is_dir()
            assert list(ours.iterdir()) == []
        holder.kill()
    assert theirs.is_dir()
    with scratch_folder("test"):
        assert not theirs.exists()
    assert list(tmp_path.iterdir()) == []

import sys

import pytest

from maskfront import plugins
from maskfront.user_code import pins, sources


class Project:
    """A user's folder of modules, on the path."""

    def __init__(self, path):
        self.path = path

    def write(self, **modules):
        """`a__b=TEXT` writes `a/b.py`."""
        for name, text in modules.items():
            file = self.path / f"{name.replace('__', '/')}.py"
            file.parent.mkdir(exist_ok=True)
            file.write_text(text)
        sys.path_importer_cache.pop(str(self.path), None)

    def restart(self):
        """Forget its modules, as a new process would."""
        for name, module in list(sys.modules.items()):
            attributes = getattr(module, "__dict__", {})
            folders = attributes.get("__path__") if name == "lib" else None
            if folders or str(attributes.get("__file__")).startswith(str(self.path.parent)):
                del sys.modules[name]
        for state in (pins.pinned, pins.received, pins._known, sources._script_folders):
            state.clear()


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path / "project")
    project.path.mkdir()
    monkeypatch.syspath_prepend(project.path)
    monkeypatch.setattr(plugins, "_modules_used", set())
    monkeypatch.setenv("MASKFRONT_HOME", str(tmp_path / "home"))
    yield project
    project.restart()

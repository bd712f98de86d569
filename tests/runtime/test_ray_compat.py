"""Ray's private parts are used in one module, which fails by name when one is gone."""

import os
import re
from pathlib import Path

import pytest
import ray._private.node
import ray._private.worker

import maskfront
from maskfront.errors import UserError
from maskfront.runtime import ray_compat

OWN_FILE = Path(ray_compat.__file__)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Serve's own, as it is imported.
@pytest.mark.parametrize("name", sorted(set(re.findall(r'"(ray\.[\w.]+:[\w.]+)"', OWN_FILE.read_text()))))
def test_the_installed_ray_has_it(name):
    ray_compat.private(name)


def test_local_mode_is_refused_if_a_patch_no_longer_fits(monkeypatch):
    monkeypatch.delattr(ray._private.node.Node, "start_api_server")
    with pytest.raises(UserError, match=r"has no `.*Node\.start_api_server`"), ray_compat.loopback_only():
        pass


def test_making_a_token_prints_nothing(monkeypatch, capfd):
    monkeypatch.setattr(ray._private.worker, "ensure_token_if_auth_enabled", lambda: os.write(2, b"a token"))
    with ray_compat.quiet_token():
        ray._private.worker.ensure_token_if_auth_enabled()
    os.write(2, b"later")
    assert capfd.readouterr().err == "later"


def test_no_other_module_names_a_private_part_of_ray():
    private = re.compile(
        r"\bray(\.\w+)*\.(_[a-z]|experimental|autoscaler|scripts)|from ray\S* import .*\b_[a-z]|__internal"
    )
    files = Path(maskfront.__file__).parent.rglob("*.py")
    assert [file for file in files if private.search(file.read_text())] == [OWN_FILE]

"""What was public in the release is still offered, and the API page names what is public now."""

import re
from pathlib import Path

import pytest
import yaml

from tests.public.surface import MODULES, Surface, exports, internal, signature_breaks

RELEASED = yaml.safe_load(Path(__file__).with_name("released.yaml").read_text())
SAMPLERS = RELEASED["names"].pop("spec.sampler").split()  # The key also takes `module:attr`.
CORRECTED_DEFAULTS = ("guidance focore: the default of", "rules focore_a: the default of")
"""They are now the paper's. tests/released/test_stored.py holds the legacy forms to the released ones."""
PAGE = (Path(__file__).parents[2] / "docs" / "api.md").read_text()


@pytest.fixture(scope="module")
def today():
    return Surface()


def test_no_released_name_is_gone(today):
    gone = {
        path: set(names.split()) - set(today.names.get(path, ())) for path, names in RELEASED["names"].items()
    }
    assert {path: names for path, names in gone.items() if names} == {}


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_spec_takes_each_released_sampler(sampler):
    spec = internal("Spec").model_validate({"model": "tiny", "task": "puzzles", "sampler": sampler})
    assert spec.sampler == sampler


def test_released_calls_commands_and_files_still_fit(today):
    assert RELEASED["signatures"].keys() - today.signatures.keys() == set()
    breaks = [
        f"{path}: {problem}"
        for path, words in RELEASED["signatures"].items()
        for problem in signature_breaks(words.split(), today.signatures[path])
    ]
    assert [one for one in breaks if not one.startswith(CORRECTED_DEFAULTS)] == []


@pytest.mark.parametrize(
    ("new", "fits"),
    [
        ("a b=1 * c=2", True),
        ("a=0 b=1 d=3 * e=4 c=2", True),
        ("a b=1 c=2", True),
        ("a b=1", False),
        ("a d=3 b=1 * c=2", False),
        ("a * b=1 c=2", False),
        ("a b=2 * c=2", False),
        ("a b * c=2", False),
        ("a b=1 * c=2 d", False),
    ],
)
def test_a_signature_may_only_grow(new, fits):
    assert (not list(signature_breaks(["a", "b=1", "*", "c=2"], new.split()))) == fits


@pytest.mark.parametrize("module", MODULES)
def test_the_page_names_every_export(module):
    section = PAGE.split(f"\n## `{module}`\n")[1].split("\n## ")[0]
    assert exports(module).keys() - set(re.findall(r"`(\w+)", section)) == set()


def test_the_page_names_every_command_route_and_variable(today):
    commands = [path for path in today.signatures if re.fullmatch(r"maskfront \w+", path)]
    routes = [
        path for path in today.names["HTTP GET"] + today.names["HTTP POST"] if not {".", "{"} & set(path)
    ]
    assert [name for name in (*commands, *routes, *today.names["environment"]) if name not in PAGE] == []

"""The pages on the methods say what the code declares."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
GENERATOR = runpy.run_path(str(ROOT / "docs" / "generate.py"))
PAGES = sorted(GENERATOR["PAGES"].glob("*.md"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_generated_tables_are_current(page):
    text = page.read_text(encoding="utf-8")
    assert GENERATOR["refreshed"](text) == text, "run `python docs/generate.py`"


def test_every_method_has_a_page_with_its_parameters():
    names = [name for group in GENERATOR["GROUPS"] for name in GENERATOR["built_in"](group)]
    documented = [p.stem for p in PAGES if f"<!-- generated: parameters {p.stem} -->" in p.read_text("utf-8")]
    assert sorted(documented) == sorted(names)


def test_the_guide_shows_the_example_package_as_it_is():
    guide = (ROOT / "docs" / "own-rule.md").read_text(encoding="utf-8")
    shown = re.findall(r"^`([\w.]+)`:\n\n```\w+\n(.*?)```", guide, re.DOTALL | re.MULTILINE)
    assert [name for name, _ in shown] == ["spaced.py", "pyproject.toml", "test_spaced.py"]
    for name, code in shown:
        assert code == (ROOT / "examples" / "own_rule" / name).read_text(encoding="utf-8"), name
    assert len(shown[0][1].splitlines()) < 30

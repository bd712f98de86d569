"""A prompt that cannot fit is refused before it is tokenised."""

import json

import pytest

from maskfront.backbones import tokenizer
from maskfront.backbones.description import describe
from maskfront.sweeps.parts.labelled import labelled_ids
from maskfront_workloads.steering import SteeringFitter
from tests.commands import assert_refused, run

HUGE = "A" * 2_000_000


@pytest.fixture(autouse=True)
def no_huge_text_is_tokenised(monkeypatch):
    encode = tokenizer._encoded

    def checked(backend, text):
        assert len(text) < len(HUGE)
        return encode(backend, text)

    monkeypatch.setattr(tokenizer, "_encoded", checked)


def test_generate_and_a_dry_run_name_the_line(tmp_path):
    rows = [{"prompt": f"shuffle {letters}", "answer": "A"} for letters in ("AB", "CD", HUGE, "EF")]
    (items := tmp_path / "items.jsonl").write_text("\n".join(map(json.dumps, rows)))
    task = {"name": "exact_match", "data": str(items)}
    spec = {"model": "tiny", "task": task, "baseline": {"length": 16}, "space": {"length": 16}}
    (tmp_path / "spec.yaml").write_text(json.dumps(spec))
    for command in (
        ["generate", "--model", "tiny", "--input", items],
        ["sweep", tmp_path / "spec.yaml", "--dry-run"],
    ):
        assert_refused(run(*command), "line 3", "2,000,008 characters")


def test_a_labelled_text_is_cut_instead(monkeypatch):
    monkeypatch.setattr("maskfront.sweeps.parts.labelled._MOST_CHARACTERS", 100)

    class Labelled:
        def labelled(self):
            return {"tone": {"loud": [HUGE, "AB"]}}

    tiny = describe("tiny")
    long, short = labelled_ids(SteeringFitter(), Labelled(), tiny)["tone"]["loud"]
    assert short == tiny.encode("AB", chat=False)
    assert long[:64] == tiny.encode("A" * 64, chat=False)

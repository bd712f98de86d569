"""`tiny` ships with a learn2pd part whose test loss is 0.1347, and a tracelock part."""

from dataclasses import replace

import pytest

from maskfront.backbones.description import describe
from maskfront.errors import UserError
from maskfront.fitting.fitter import fitter_class
from maskfront.fitting.replacing import save_part
from maskfront.fitting.store import known_parts, stored_path
from maskfront.methods import Part


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("MASKFRONT_HOME", str(tmp_path))
    return describe("tiny")


def save(model, kind, score, path=None, **flags):
    """Returns what is reported."""
    fitter, lines, path = fitter_class(kind)(), [], path or stored_path(kind, model)
    part = replace(next(known_parts(kind, model)), metrics={fitter.score_metric: score})
    path.parent.mkdir(parents=True, exist_ok=True)
    save_part(part, path, fitter, model, lines.append, **flags)
    return lines


@pytest.mark.parametrize(
    ("kind", "score"), [("learn2pd", 0.6), ("learn2pd", float("nan")), ("tracelock", 0.1)]
)
def test_a_worse_part_is_set_aside_and_the_shipped_one_stays_in_use(model, kind, score):
    with pytest.raises(UserError, match=rf"is {score} for this part, and 0\.\d+ for .*--allow-worse"):
        save(model, kind, score)
    assert len(list(known_parts(kind, model))) == 1
    assert Part.load(stored_path(kind, model).with_suffix(".worse.safetensors"), kind, model.info)


@pytest.mark.parametrize(("score", "flags"), [(0.1, {}), (0.6, {"allow_worse": True})])
def test_a_better_part_or_the_flag_replaces_it(model, score, flags):
    assert save(model, "learn2pd", score, **flags) == [
        f"test_loss is {score} for this part, and 0.1347 for the one that ships with the model "
        "(lower is better)"
    ]
    assert next(known_parts("learn2pd", model)).metrics == {"test_loss": score}


def test_a_file_of_the_users_choice_needs_no_flag(model, tmp_path):
    save(model, "learn2pd", 0.5, tmp_path / "mine")
    _, replaced = save(model, "learn2pd", 0.6, tmp_path / "mine")
    assert replaced.startswith("test_loss is 0.6 for this part, and 0.5 for the one that it replaces")

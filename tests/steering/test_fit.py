"""Fitting in this process, on `tiny` with an attribute planted in its residual stream."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from maskfront.backbones.residuals import residuals
from maskfront.engine.engine import Engine
from maskfront.fitting import Workbench
from maskfront.methods import Part
from maskfront_workloads.steering import SteeringFitter
from maskfront_workloads.steering.activations import choose_texts, is_ordinary
from maskfront_workloads.steering.learnt import KIND, Learnt
from maskfront_workloads.steering.methods import Sae
from tests.models import backbone, request
from tests.steering.parts import planted

pytestmark = pytest.mark.slow

LAYER = 3
SMALL = {"layer": LAYER, "dict_size": 96, "k": 8, "steps": 200, "batch_size": 128, "lr": 3e-3, "samples": 4}
FITTER = SteeringFitter(**SMALL, tokens=1)


def encode(text):
    return backbone("tiny").description.encode(text)


@pytest.fixture(scope="module")
def direction():
    """What makes `tiny` write Z."""
    model = backbone("tiny")
    (z,) = model.description.tokenizer.encode("Z")
    logits = model.logits(model.network.embedding.weight.new_ones(model.info.width).diag()).cpu().numpy()
    vector = logits[:, z] - logits.mean(1)
    return vector / np.linalg.norm(vector)


@pytest.fixture(scope="module")
def bench(direction, tmp_path_factory):
    """Both classes hold the same kind of text. One class is a token longer, and gets the direction added."""
    model = backbone("tiny")
    plain = [encode(text) for text in planted("ABCDEFGH", 150, 0)]
    marked = [encode(f"{text}A") for text in planted("ABCDEFGH", 150, 1)]

    def with_plant(sequences, layer):
        for h in residuals(model, list(sequences), layer):
            yield h + (len(h) == len(marked[0])) * 0.5 * np.linalg.norm(h, axis=1).mean() * direction

    return Workbench(
        backbone=model.info,
        device=str(model.device),
        prompts=plain[:4],
        length=8,
        block=8,
        seed=0,
        decode=Engine(model).decode,
        scratch=tmp_path_factory.mktemp("scratch"),
        texts={"mark": {"on": marked, "off": plain}},
        residuals=with_plant,
    )


@pytest.fixture(scope="module")
def part(bench):
    return FITTER.fit(bench)


def test_fitting_finds_the_planted_direction(part, direction):
    learnt = Learnt.of(part)
    on, off = (learnt.aims({"mark": label})["mark"].direction_D for label in ("on", "off"))
    assert on @ direction / np.linalg.norm(on) > 0.8
    assert on == pytest.approx(-off)
    assert min(learnt.contrastive_TD[0] @ direction, learnt.probe_TD[0] @ direction) > 0.8
    assert 0.7 < part.metrics["explained_variance"] < 1
    assert np.linalg.norm(learnt.columns_FD, axis=1) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("schedule", ["adaptive", "uniform"])
def test_steering_towards_it_moves_the_output(part, schedule):
    def share_of_z(steering):
        requests = [
            replace(request(encode(text), "quota", steering=steering, length=8), steering_part=part)
            for text in planted("ABCDEFGH", 8, 2)
        ]
        (z,) = backbone("tiny").description.tokenizer.encode("Z")
        return np.mean([np.equal(decoded.ids, z) for decoded in Engine(backbone("tiny")).decode(requests)])

    towards, away = (
        {"attributes": {"mark": label}, "strength": 12, "schedule": schedule} for label in ("on", "off")
    )
    assert share_of_z(None) == share_of_z(away) == 0
    assert share_of_z(towards) > 0.2


def test_a_stored_part_reports_the_same_findings(part, tmp_path):
    part.save(tmp_path / "part")
    lines = FITTER.findings(Part.load(tmp_path / "part", KIND, backbone("tiny").info))
    assert lines == FITTER.findings(part)
    assert f"{part.metrics['explained_variance']:.1%}" in lines[0]
    assert f"predicted gain {part.metrics['predicted_gain.mark.on']:.2f}x" in lines[1]


def test_the_growth_profile_can_still_be_fitted_and_is_told_apart(bench, part, tmp_path):
    by_growth, by_variance = (
        SteeringFitter(**SMALL, tokens=1, profile=one) for one in ("growth", "variance")
    )
    other = by_growth.fit(replace(bench, scratch=tmp_path))
    assert part.tensors.keys() - other.tensors.keys() == {"variance"}
    assert all(np.array_equal(part.tensors[name], tensor) for name, tensor in other.tensors.items())
    assert by_growth.mismatch(part, bench.texts) == "with profile variance, not growth"
    assert by_variance.mismatch(other, bench.texts) == "with profile growth, not variance"
    assert by_growth.mismatch(other, bench.texts) is by_variance.mismatch(part, bench.texts) is None
    assert Sae().legacy_note(part) is Sae().legacy_note(other) is None


def test_a_released_part_serves_unless_the_variance_profile_is_asked_for():
    released = Part.read(Path(__file__).parents[1] / "released/parts/steering.safetensors", KIND, "")
    assert Learnt.of(released).profile == "growth"
    assert SteeringFitter().mismatch(released, {}) is None
    assert SteeringFitter(profile="variance").mismatch(released, {}) == "with profile growth, not variance"


@pytest.mark.parametrize(
    ("stage", "after"), [("Collecting", 1), ("Training", 120), ("Comparing", 1), ("Measuring", 4)]
)
def test_an_interrupted_fit_resumes_to_the_same_part(bench, part, tmp_path, monkeypatch, stage, after):
    monkeypatch.setattr("maskfront_workloads.steering.training._SAVE_EVERY_S", 0.1)
    reports, runs = [], []

    def interrupt(name, done, total):
        if name.startswith(stage) and done >= after:
            raise KeyboardInterrupt

    def counted(sequences, layer):
        runs.extend(sequences := list(sequences))
        return bench.residuals(sequences, layer)

    resumable = replace(bench, checkpoints=tmp_path, residuals=counted)
    with pytest.raises(KeyboardInterrupt):
        FITTER.fit(replace(resumable, report=interrupt))
    assert FITTER.fit(replace(resumable, report=lambda *report: reports.append(report))).digest == part.digest
    assert len(runs) == 300 + 4 * 9
    assert (("Training the autoencoder", 1, 200) in reports) == (stage == "Collecting")


def test_an_earlier_autoencoder_serves_a_new_attribute(bench, part, direction, tmp_path):
    part.save(tmp_path / "earlier")
    stages, texts = set(), {"other": bench.texts["mark"]}
    fitter = SteeringFitter(dictionary=str(tmp_path / "earlier"), samples=2, tokens=1)
    assert fitter.objection(bench.backbone, texts) is None
    later = fitter.fit(
        replace(bench, texts=texts, scratch=tmp_path, report=lambda name, *_: stages.add(name))
    )
    found = Learnt.of(later).aims({"other": "on"})["other"].direction_D
    assert found @ direction / np.linalg.norm(found) > 0.8
    assert "Training the autoencoder" not in stages
    assert "another backbone" in fitter.objection(backbone("llada").info, texts)


@pytest.mark.parametrize(
    ("texts", "settings", "phrase"),
    [
        ({}, {}, "has none"),
        ({"tone": {"warm": [[3]] * 9}}, {}, "all of one class"),
        ({"tone": {"warm": [[3]] * 9, "cold": [[3]] * 2 + [[]]}}, {}, "'cold' of 'tone' has 2 texts"),
        ({"tone": {"warm": [[3]] * 9, "cold": [[3]] * 9}}, {"layer": 5}, "past the 4 layers"),
    ],
)
def test_a_fit_that_cannot_work_is_refused(texts, settings, phrase):
    assert phrase in SteeringFitter(**settings).objection(backbone("tiny").info, texts)


def test_few_texts_are_masked_repeatedly_at_rates_that_are_alike_in_every_class(bench):
    texts = choose_texts(bench, per_attribute=20, text_tokens=5, tokens=400)
    assert {(len(text.ids), len(text.rates)) for text in texts} == {(5, 4)}
    for label in ("on", "off"):
        rates = np.sort([text.rates for text in texts if text.label == label], axis=None)
        assert np.floor(rates * 40).tolist() == list(range(40))


def test_massive_activations_are_left_out():
    assert is_ordinary(np.array([[1.0, 0], [0, 3], [2, 0], [0, 500]])).tolist() == [True, True, True, False]

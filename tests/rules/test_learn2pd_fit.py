"""Learn2PD's oracle, its traces and the training of its filter."""

import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from maskfront.engine.engine import Engine
from maskfront.errors import UserError
from maskfront.fitting import Decoded, Workbench
from maskfront.methods import Canvas, Part, Readout
from maskfront_workloads.rules.learn2pd import Learn2PDFitter, training
from maskfront_workloads.rules.learn2pd.fitter import collect
from maskfront_workloads.rules.learn2pd.network import scores
from maskfront_workloads.rules.learn2pd.traces import Oracle
from tests.models import DEVICE, backbone, decode

PROMPT = [5, 9, 14, 3]


def workbench(model, scratch, prompts=10, **changes):
    """Requests are pickled, as they are on their way to an actor."""
    scratch.mkdir(exist_ok=True)
    engine = Engine(backbone(model))

    def through_pickle(requests):
        return engine.decode(pickle.loads(pickle.dumps(one)) for one in requests)

    drawn = [[number, 9, 14] for number in range(prompts)]
    return replace(
        Workbench(backbone(model).info, DEVICE, drawn, 10, 4, 0, through_pickle, scratch), **changes
    )


def made_up_traces(steps):
    """Stands in for the decodes. The trace of a prompt that starts with `number` is `steps(number)`."""
    return lambda requests: (
        Decoded([], None, None, [], trace={"steps": steps(one.prompt_ids[0])}) for one in requests
    )


def right_above_a_half(number):
    peaks = np.random.default_rng(number).random((32, 4), np.float32)
    return np.stack([peaks, peaks > 0.5], 1)


def test_the_oracle_commits_what_matches_and_copies_the_rest_when_stuck():
    canvas = Canvas(backbone("llada"), [], 3, 4)
    oracle, commits = Oracle(reference=(1, 2, 3)).begin(canvas), []
    for proposals in ([1, 9, 9], [8, 7, 9], [8, 7, 9]):
        seen = Readout(token=np.array(proposals), peak=np.float32([0.5, 0.25, 1]))
        move = oracle.step(canvas, seen)
        commits.append((move.commit.tolist(), move.hold))
        canvas.write(move.commit, seen.token[move.commit])
        canvas.step += 1
    assert commits == [([0], False), ([], True), ([1, 2], False)]
    assert canvas.ids.tolist() == [1, 2, 3]
    peaks, labels = oracle.trace(canvas)["steps"].transpose(1, 0, 2)
    assert peaks.tolist() == [[0.5, 0.25, 1, 0]] * 3
    assert labels.tolist() == [[1, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0]]


@pytest.mark.parametrize("model", ["llada", "dream"])
def test_the_oracle_arrives_at_the_reference(model):
    reference = decode(model, PROMPT, "quota", block=6).ids
    decoded = decode(model, PROMPT, Oracle(reference=reference), block=6)
    assert decoded.ids == reference
    assert decoded.trace["steps"].shape == (decoded.steps, 2, 6)
    all_at_once = decode(model, PROMPT, {"name": "threshold", "tau": 0}).ids
    assert decoded.trace["steps"][0, 1].tolist() == np.equal(all_at_once, reference)[:6].tolist()


def test_the_data_is_split_by_prompt_80_10_10(tmp_path, monkeypatch):
    monkeypatch.setattr("maskfront_workloads.rules.learn2pd.fitter._PROMPTS_AT_ONCE", 7)
    traces = made_up_traces(lambda number: np.full((3, 2, 4), number, np.float32))
    paths = collect(workbench("llada", tmp_path, 30, decode=traces))
    prompts = {split: set(np.fromfile(path, np.float32)) for split, path in paths.items()}
    assert {split: len(held) for split, held in prompts.items()} == {
        "training": 24,
        "validation": 3,
        "test": 3,
    }
    assert set.union(*prompts.values()) == set(range(30))


def test_training_learns_a_threshold(tmp_path):
    bench = workbench("llada", tmp_path, decode=made_up_traces(right_above_a_half))
    part = Learn2PDFitter(epochs=400, lr=0.05).fit(bench)
    assert part.metrics["test_precision"] > 0.95
    assert (scores(part.tensors, np.float32([0.9, 0.1, 0.2, 0.8])) > 0.5).tolist() == [
        True,
        False,
        False,
        True,
    ]


def test_training_in_pieces_is_still_full_batch(tmp_path, monkeypatch):
    def fit(name):
        bench = workbench("llada", tmp_path / name, decode=made_up_traces(right_above_a_half))
        return Learn2PDFitter(epochs=10).fit(bench).tensors

    whole = fit("whole")
    monkeypatch.setattr(training, "_NUMBERS_AT_ONCE", 500)
    for name, tensor in fit("pieces").items():
        np.testing.assert_allclose(tensor, whole[name], atol=1e-5)


def test_training_stops_when_the_validation_loss_rises(tmp_path):
    def contradicting(number):
        return np.full((1, 2, 4), number != 0, np.float32) + np.float32([[number == 0], [0]])

    reports = []
    bench = workbench("llada", tmp_path, decode=made_up_traces(contradicting))
    part = Learn2PDFitter(patience=100).fit(replace(bench, report=lambda *report: reports.append(report)))
    assert part.metrics["best_epoch"] == 50
    assert reports[-1] == ("Training the filter", 150, 40_000)


@pytest.mark.parametrize("model", ["llada", "dream"])
def test_a_fit_repeats_and_its_part_decodes(model, tmp_path):
    first, again = (Learn2PDFitter(epochs=20).fit(workbench(model, tmp_path / name)) for name in "ab")
    assert first.digest == again.digest
    first.save(tmp_path / "part")
    part = Part.load(tmp_path / "part", "learn2pd", backbone(model).info)
    assert decode(model, PROMPT, {"name": "learn2pd", "theta": 0}, part=part, block=4).steps == 4


def test_memory_does_not_grow_with_the_number_of_traces(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_NUMBERS_AT_ONCE", 1 << 16)

    def peak(prompts):
        traces = made_up_traces(lambda number: np.zeros((4096, 2, 4), np.float32))
        bench = workbench("llada", tmp_path / str(prompts), prompts, decode=traces)
        tracemalloc.start()
        Learn2PDFitter(epochs=1).fit(bench)
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return highest

    peak(8)  # Whatever is imported late is not the traces' memory.
    assert peak(120) - peak(20) < 0.02 * 100 * 4096 * 32


def test_too_few_prompts_are_refused(tmp_path):
    with pytest.raises(UserError, match="at least 8 training prompts, and has 7"):
        Learn2PDFitter().fit(workbench("llada", tmp_path, 7))

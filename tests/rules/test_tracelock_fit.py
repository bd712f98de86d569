"""TRACELOCK's traces, labels, loss and training."""

import pickle
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from maskfront.backbones.backbone import load_backbone
from maskfront.engine.engine import Engine
from maskfront.errors import UserError
from maskfront.fitting import Workbench
from maskfront.methods import Filter, Look, Move, Part, Rule
from maskfront_workloads.rules.tracelock import TraceLockFitter
from maskfront_workloads.rules.tracelock.examples import Example, ExampleFile, labelled
from maskfront_workloads.rules.tracelock.features import fit_encoders
from maskfront_workloads.rules.tracelock.network import Controller
from maskfront_workloads.rules.tracelock.traces import Tracer
from maskfront_workloads.rules.tracelock.training import Batch, train
from tests.models import DEVICE, GOLDEN, backbone, decode, request

pytestmark = pytest.mark.slow

PROMPT = [5, 9, 14, 3]
QUICK = {"width": 16, "depth": 1, "heads": 2, "ff_width": 16, "updates": 6, "batch_size": 8}


def workbench(model, scratch, prompts=10, **changes):
    """Requests are pickled, as they are on their way to an actor."""
    scratch.mkdir(exist_ok=True)
    rng, engine = np.random.default_rng(0), Engine(model)
    drawn = [rng.integers(100, size=3 + number % 3).tolist() for number in range(prompts)]

    def through_pickle(requests):
        return engine.decode(pickle.loads(pickle.dumps(one)) for one in requests)

    return replace(Workbench(model.info, DEVICE, drawn, 8, 8, 0, through_pickle, scratch), **changes)


class ByFilteredEntropy(Rule):
    def look(self, canvas):
        return Look(canvas.masked, ("entropy",), filter=Filter(top_p=0.95))

    def step(self, canvas, seen):
        return Move(seen.ranked(canvas.masked, -seen.entropy)[:1])


def traced(model, kept_steps, **options):
    part = Part("tracelock", backbone(model).info.identity, {})
    return decode(model, PROMPT, Tracer(kept_steps=kept_steps), part=part, block=4, **options)


def example(picture, start=2):
    """+ and - are stable and unstable masks, . is visible; E and e are a masked and a visible end token."""
    flags = (np.array([mark in marks for mark in picture]) for marks in ("+-E", "+.Ee", "Ee"))
    rows = start + len(picture)
    return Example(np.arange(3 * rows, dtype=np.float16).reshape(rows, 3) / 16, *flags)


@pytest.mark.parametrize("model", ["llada", "dream"])
def test_labels_say_which_proposals_are_final(model):
    decoded = traced(model, 16)
    assert decoded.ids == decode(model, PROMPT, ByFilteredEntropy(), block=4).ids
    assert decoded.passes == 16
    end = next(token for token in decoded.ids if token != decoded.ids[0])
    examples, commit_steps = list(labelled(decoded, [end])), np.array(decoded.commit_steps)
    assert len(examples) == 16
    for step, one in enumerate(examples):
        assert one.stable[commit_steps == step].tolist() == [True]
        assert one.masked.tolist() == (commit_steps >= step).tolist()
        assert one.ends.tolist() == [token == end for token in decoded.ids]
        assert one.start == len(PROMPT)
    all_at_once = decode(model, PROMPT, {"name": "threshold", "tau": 0}).ids
    assert examples[0].stable.tolist() == np.equal(all_at_once, decoded.ids).tolist()
    assert not examples[0].stable.all()


def test_an_empty_answer_gives_no_example():
    decoded = traced("llada", 2)
    assert list(labelled(decoded, [decoded.ids[0]])) == []


def test_kept_steps_are_random_but_include_the_first_and_the_last():
    masks_left = [traced("llada", 5, seed=seed).trace["masked"].sum(1).tolist() for seed in (0, 1)]
    assert [(len(left), left[0], left[-1]) for left in masks_left] == [(5, 16, 1)] * 2
    assert masks_left[0] != masks_left[1]


def test_loss_weights():
    weights = example("+.-++EeE").weights(negative_weight=2, rank_decay=0.5)
    assert weights == pytest.approx([1, 0, 2, 1 - 0.5 * 2 / 3, 0.5, 1 / 3, 1 / 3, 1 / 3])
    assert example(".+").weights(2, 0.5).tolist() == [0, 1]


def test_loss_against_arithmetic_by_hand():
    batch = Batch.of([example("+-E", start=1), example(".+", start=1)], TraceLockFitter(), DEVICE)
    margins = torch.tensor([[9, 1, 2, -1], [9, 9, 0.5, 9]], device=DEVICE)
    terms = np.log1p(np.exp([-1, 2, 1, -0.5]))
    expected = terms @ [1, 2, 1, 1] / 5 + 0.001 * (9 + 1) / 2
    tau = torch.tensor([[3.0], [-1.0]], device=DEVICE)
    assert batch.loss(margins, tau, 0.001).item() == pytest.approx(expected)


@pytest.mark.parametrize(("picture", "kept"), [(".+-+++++", 2), (".-+++++E", 8), ("E.+++++E", 8)])
def test_a_crop_keeps_the_prompt_and_a_positive(picture, kept):
    cropped = example(picture).cropped(0.25)
    assert (cropped.start, len(cropped.features), len(cropped.stable)) == (2, 2 + kept, kept)


def test_padding_changes_no_margin():
    controller, short = Controller(3, 8, 2, 2, 8).to(DEVICE), example("+-", start=1)
    alone, _ = Batch.of([short], TraceLockFitter(), DEVICE).through(controller)
    padded, _ = Batch.of([short, example("++++", start=3)], TraceLockFitter(), DEVICE).through(controller)
    torch.testing.assert_close(padded[:1, :3], alone, atol=1e-4, rtol=0)


def test_examples_come_back_from_their_file(tmp_path):
    file, written = ExampleFile(tmp_path / "examples", 3), [example("+-E"), example(".+e-+", start=0)]
    file.extend(written[:1])
    file.extend(written[1:])
    np.testing.assert_equal([vars(one) for one in file.read([1, 0])], [vars(one) for one in written[::-1]])


def test_encoders_lose_nothing_of_data_that_fits_their_size():
    rng = np.random.default_rng(0)
    states, differences = (rng.normal(size=(200, size)) @ rng.normal(size=(size, 12)) + 3 for size in (4, 2))
    batches = zip(np.split(states, 4), np.split(differences, 4), strict=True)
    tensors = fit_encoders(batches, (4, 2), DEVICE)
    for name, rows in (("state", states), ("difference", differences)):
        codes = rows @ tensors[f"{name}.weight"].T + tensors[f"{name}.bias"]
        assert (codes.mean(), codes.var(0).mean()) == pytest.approx((0, 1), abs=1e-3)
        decoded = codes @ np.linalg.pinv(tensors[f"{name}.weight"]).T + rows.mean(0)
        np.testing.assert_allclose(decoded, rows, atol=1e-2)


def test_sizes_are_the_papers_on_a_large_backbone_and_shrink_with_it():
    fitter = TraceLockFitter()
    assert fitter.inputs(3584, 28) == fitter.inputs(4096, 32) == 833
    assert tuple(vars(fitter.size(3584, examples=360_000)).values()) == (384, 5, 8, 768, 1e-4, 36_000)
    assert fitter.size(96).width < fitter.size(768).width < 384
    assert fitter.size(4096, examples=2000).updates < 1000
    assert (fitter.trace_lengths(256), fitter.trace_lengths(16)) == ((128, 256), (16,))


def test_training_learns_a_label_that_the_features_hold(tmp_path):
    rng, files = np.random.default_rng(0), [ExampleFile(tmp_path / name, 3) for name in ("a", "b")]
    for file in files:
        for stable in rng.random((24, 6)) < 0.5:
            features = np.float16(rng.normal(size=(8, 3)))
            features[2:, 0] = 6 * stable - 3
            file.extend([Example(features, np.ones(6, bool), stable, np.zeros(6, bool))])
    fitter = TraceLockFitter(**QUICK | {"updates": 80, "lr": 0.02})
    _, _, figures = train(fitter, workbench(backbone("llada"), tmp_path), *files)
    assert figures["val_precision"] == 1
    assert figures["val_f05"] > 0.95


def test_training_stops_when_nothing_gains(tmp_path):
    file, updates = ExampleFile(tmp_path / "examples", 3), []
    file.extend([example("+-")])
    bench = workbench(backbone("llada"), tmp_path, report=lambda stage, done, total: updates.append(done))
    fitter = TraceLockFitter(**QUICK | {"updates": 100, "lr": 1e-30, "val_every": 2, "patience": 3})
    assert train(fitter, bench, file, file)[2]["best_update"] == 2
    assert updates[-1] == 2 + 3 * 2


def masked_lm(folder):
    """A random BERT of one layer, which has only two states, and a [SEP] after the generated positions."""
    import transformers

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *map(str, range(100)), "[MASK]"]
    transformers.BertTokenizer(vocab={word: id_ for id_, word in enumerate(words)}).save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=len(words), tie_word_embeddings=False, **sizes)
    transformers.BertForMaskedLM(config).save_pretrained(folder)
    loaded = load_backbone(str(folder), device=DEVICE)
    assert loaded.info.closing == (3,)
    return loaded


BACKBONES = {
    "llada": lambda folder: backbone("llada"),
    "dream in bf16": lambda folder: load_backbone(str(GOLDEN / "dream"), device=DEVICE, dtype="bfloat16"),
    "masked LM": masked_lm,
}


@pytest.mark.parametrize("load", BACKBONES.values(), ids=BACKBONES)
@pytest.mark.parametrize("state_dim", [256, 12], ids=["whole states", "compressed"])
def test_a_fitted_part_decodes_at_another_length(load, state_dim, tmp_path):
    model, stages = load(tmp_path / "model"), set()
    bench = workbench(model, tmp_path, report=lambda stage, done, total: stages.add(stage))
    TraceLockFitter(**QUICK, state_dim=state_dim, diff_dim=4).fit(bench).save(tmp_path / "part")
    part = Part.load(tmp_path / "part", "tracelock", model.info)
    states, sizes = min(3, model.info.depth + 1), (12, 4) if state_dim == 12 else [model.info.width] * 2
    assert part.config["shape"]["inputs"] == np.dot((states, states - 1), sizes) + 1
    assert len(stages) == (3 if state_dim == 12 else 2)
    assert part.metrics["examples"] == 9 * 2
    (decoded,) = Engine(model).decode(
        [request(PROMPT, {"name": "tracelock", "theta": 0}, part=part, length=21)]
    )
    assert len(decoded.ids) == 21
    assert decoded.steps < 10


@pytest.mark.skipif(DEVICE != "cpu", reason="attention's backward pass on a GPU adds in no fixed order")
def test_a_fit_follows_from_its_seed_alone(tmp_path):
    state, fitter = torch.get_rng_state(), TraceLockFitter(**QUICK, state_dim=12)
    first, again, other = (
        fitter.fit(workbench(backbone("llada"), tmp_path / name, seed=seed))
        for name, seed in (("first", 0), ("again", 0), ("other", 1))
    )
    assert first.digest == again.digest
    assert not np.array_equal(*(part.tensors["controller.input.weight"] for part in (first, other)))
    assert torch.equal(torch.get_rng_state(), state)


def test_memory_does_not_grow_with_the_number_of_traces(tmp_path):
    recorded = traced("llada", 16)

    def replay(requests):
        return (pickle.loads(pickle.dumps(recorded)) for _ in requests)

    def peak_and_disk(prompts):
        bench = workbench(backbone("llada"), tmp_path / str(prompts), prompts, decode=replay)
        tracemalloc.start()
        TraceLockFitter(**QUICK | {"updates": 1}).fit(bench)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([peak, sum(path.stat().st_size for path in bench.scratch.iterdir())])

    peak_and_disk(8)  # Whatever is imported late is not the traces' memory.
    more_memory, more_disk = peak_and_disk(200) - peak_and_disk(20)
    assert more_disk > 25e6
    assert more_memory < 0.02 * more_disk


def test_fewer_steps_are_kept_where_the_traces_would_outgrow_their_room(tmp_path):
    part = TraceLockFitter(**QUICK, keep_fraction=1, scratch_gb=2.3e-4).fit(
        workbench(backbone("llada"), tmp_path)
    )
    assert part.metrics["keep_fraction"] == pytest.approx(0.5, abs=0.01)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) == pytest.approx(2.3e5, rel=0.05)


@pytest.mark.parametrize(
    ("settings", "prompts", "free", "message"),
    [
        ({}, 7, 1e12, "at least 8 training prompts, and has 7"),
        ({"prompts": 3}, 10, 1e12, "and has 3"),
        ({"heads": 5}, 10, 1e12, "must divide `width`"),
        ({}, 10, 1e3, "lower `scratch_gb`"),
    ],
)
def test_what_cannot_work_is_refused_before_any_decode(
    settings, prompts, free, message, tmp_path, monkeypatch
):
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=free))
    with pytest.raises(UserError, match=message):
        TraceLockFitter(**settings).fit(workbench(backbone("llada"), tmp_path, prompts, decode=None))


def test_a_model_that_answers_nothing_is_refused(tmp_path):
    bench = workbench(backbone("llada"), tmp_path)
    silent = replace(bench, backbone=replace(bench.backbone, end_ids=tuple(range(160))))
    with pytest.raises(UserError, match="0 of 10 prompts got an answer"):
        TraceLockFitter(**QUICK).fit(silent)

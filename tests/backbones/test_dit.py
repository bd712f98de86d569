"""What is peculiar to MDLM and SEDD: their distributions, their noise level, and how they are published."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from maskfront.backbones.backbone import load_backbone
from maskfront.backbones.description import describe
from maskfront.backbones.noise import noise
from maskfront.engine.engine import Engine
from maskfront.errors import UserError
from maskfront.methods import Look, Move, Rule
from tests.models import GOLDEN, backbone, decode, request
from tests.rules.bench import logits

MASK = 130


class Reads(Rule):
    """Hands back what it saw of the prompt, which may hold masks."""

    time: float | None = None

    def look(self, canvas):
        return Look(np.arange(canvas.end), ("log_total",), top_k=MASK + 1, time=self.time)

    def step(self, canvas, seen):
        self._seen = seen
        return Move(canvas.masked)

    def trace(self, canvas):
        dense = np.zeros_like(self._seen.top_probabilities)
        np.put_along_axis(dense, self._seen.top_ids, self._seen.top_probabilities, 1)
        return {"probabilities": dense, "log_total": self._seen.log_total}


def copy_of(model, tmp_path, /, **changes):
    folder = shutil.copytree(GOLDEN / model, tmp_path / model)
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return folder


@pytest.mark.parametrize("row", [0, 2])
def test_rules_see_the_authors_distributions_and_scores_even_if_the_mask_is_not_banned(row):
    for model in ("mdlm", "sedd"):
        want = load_file(GOLDEN / model / "expected.safetensors")
        ids, time = want["input_ids"][row].numpy(), float(want["t"][row]) if model == "sedd" else None
        seen = decode(model, ids[:-1], Reads(time=time), length=1, ban_mask=False).trace
        theirs = want["denoise_probs"][row] if model == "sedd" else want["log_probs"][row, :, :MASK].exp()
        np.testing.assert_allclose(seen["probabilities"][ids == MASK, :MASK], theirs[ids == MASK], atol=2e-5)
    assert noise(time) == pytest.approx(float(want["sigma"][row]), rel=1e-4)
    total = seen["log_total"] - np.log(np.expm1(noise(time)) * MASK)
    theirs = want["log_score"][row, :, :MASK].logsumexp(-1)
    np.testing.assert_allclose(total[ids == MASK], theirs[ids == MASK], atol=2e-4)


@pytest.mark.parametrize(("model", "passes"), [("sedd", 2), ("mdlm", 1)])
def test_the_memo_tells_times_apart_where_the_model_does(model, passes):
    engine = Engine(backbone(model), memo_bytes=1 << 24)
    early, late, again = (
        next(engine.decode([request([4, 9], Reads(time=time), length=3)])).trace["log_total"]
        for time in (0.9, 0.2, 0.9)
    )
    assert engine.passes_run == passes
    assert np.array_equal(early, again)
    assert np.array_equal(early, late) == (passes == 1)


def test_without_a_clock_the_time_follows_the_masks_of_the_whole_sequence_under_a_cache():
    engine = Engine(backbone("sedd"))
    job, times = engine.submit(request([4, 9, 7, 1], "quota", length=4, block=2, cache="dual")), []
    while not engine.step():
        times.append(job.query.mix.main.feed.time)
    assert times == pytest.approx([masks / 8 / 0.999 for masks in (3, 2, 1)])
    ids = [4, 9, 7, MASK]
    np.testing.assert_allclose(logits("sedd", ids), logits("sedd", ids, time=0.25 / 0.999))


def test_mdlm_that_was_trained_with_the_time_is_told_it(tmp_path):
    timed = str(copy_of("mdlm", tmp_path, time_conditioning=True))
    assert describe(timed).info.timed
    np.testing.assert_allclose(logits(timed, [4, MASK], time=0), logits("mdlm", [4, MASK], time=0.8))
    assert np.abs(logits(timed, [4, MASK], time=0.8) - logits("mdlm", [4, MASK])).max() > 0.01


@pytest.fixture
def pickled(tmp_path):
    folder = copy_of("sedd", tmp_path)
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    return folder


def test_sedd_loads_from_a_pickle_of_tensors(pickled):
    np.testing.assert_array_equal(logits(str(pickled), [4, MASK]), logits("sedd", [4, MASK]))


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_any_other_pickle_is_refused_and_does_not_run(pickled, tmp_path):
    weights, witness = pickled / "pytorch_model.bin", tmp_path / "ran"
    whole = weights.read_bytes()
    for write in (
        lambda: torch.save({"vocab_embed.embedding": Touches(witness)}, weights),
        lambda: torch.save([torch.zeros(1)], weights),
        lambda: weights.write_bytes(whole[:1000]),
        lambda: weights.write_bytes(b""),
    ):
        write()
        with pytest.raises(UserError, match=r"pytorch_model\.bin is damaged"):
            load_backbone(str(pickled), device="cpu")
    assert not witness.exists()


@pytest.mark.parametrize(
    ("model", "changes", "message"),
    [
        ("sedd", {"graph": {"type": "uniform"}}, "sets graph.type to 'uniform'"),
        ("sedd", {"noise": {"type": "geometric"}}, "sets noise.type to 'geometric'"),
        ("sedd", {"model": {}}, "lacks the key 'model.hidden_size'"),
        ("sedd", {"tokens": "130"}, "sets tokens to '130'"),
        ("mdlm", {"cond_dim": 129}, "config.json implies"),
        ("mdlm", {"n_blocks": 3}, "lacks the tensor backbone.blocks.2"),
    ],
)
def test_another_architecture_is_refused(tmp_path, model, changes, message):
    with pytest.raises(UserError, match=message):
        load_backbone(str(copy_of(model, tmp_path, **changes)), device="cpu")


def test_the_published_vocabulary_gets_the_tokenizer_of_gpt2(tmp_path):
    mdlm = describe(str(copy_of("mdlm", tmp_path, vocab_size=50258)))
    sedd = describe(str(copy_of("sedd", tmp_path, tokens=50257)))
    assert sedd.encode("Hello world") == [15496, 995]
    assert mdlm.encode("Hello world") == [50256, 15496, 995]
    assert 50256 not in sedd.encode("<|endoftext|>")
    assert (
        (sedd.info.mask_id, sedd.info.end_ids) == (mdlm.info.mask_id, mdlm.info.end_ids) == (50257, (50256,))
    )
    assert sedd.decode([15496, 50257, 995, 50256, 995]) == "Hello world"
    assert sedd.pieces([15496, 50257, 50256]) == ["Hello", None, "∎"]
    assert describe(str(GOLDEN / "sedd")).tokenizer is None

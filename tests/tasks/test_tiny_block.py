"""How `tiny-block` is trained, and the checkpoint that ships."""

from random import Random

import numpy as np
import pytest
import torch

from maskfront.backbones.backbone import load_backbone
from maskfront.backbones.feed import Feed, block_horizons
from maskfront_workloads.tasks.chains import Chains
from maskfront_workloads.tiny_block import CHECKPOINT, chains
from maskfront_workloads.tiny_block.examples import Examples, paired_feed
from maskfront_workloads.tiny_block.training import train
from maskfront_workloads.tiny_block.vocabulary import EOS, MASK
from tests.commands import run


@pytest.fixture(scope="module")
def backbone():
    return load_backbone("tiny-block", device="cpu", dtype="float32")


def block_feed(ids, block):
    return Feed(np.array(ids), np.arange(len(ids)), horizons=block_horizons(len(ids), block))


def test_tiny_block_is_small_enough_to_ship():
    assert 0 < sum(file.stat().st_size for file in CHECKPOINT.rglob("*")) < 5_000_000


def test_workings_have_48_tokens_or_more_and_leave_room_for_an_end_token(backbone):
    description, task = backbone.description, Chains(count=300)
    workings = [task.ideal_output(item) for item in task.load(chat=True, seed=0).test]
    lengths = [len(description.tokenizer.encode(working)) for working in workings]
    assert 48 <= min(lengths) <= max(lengths) < task.length == description.default_length


@pytest.mark.parametrize("block", [4, 8, 16, 32])
def test_a_noised_block_is_trained_on_what_it_sees_in_decoding(backbone, block):
    rng = np.random.default_rng(block)
    clean = rng.integers(backbone.info.vocab_size, size=96)
    noisy = np.where(rng.random(96) < 0.5, MASK, clean)
    (trained,) = backbone.run([paired_feed(clean, noisy[block:], block)])
    starts = range(block, 96, block)
    decoded = backbone.run([block_feed([*clean[:i], *noisy[i : i + block]], block) for i in starts])
    expected = torch.cat([output.features[-block:] for output in decoded])
    torch.testing.assert_close(trained.features, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize(("shots", "block"), [(0, 4), (0, 32), (1, 8), (2, 16)])
def test_an_example_is_the_chat_prompt_then_the_working_and_end_tokens(backbone, shots, block):
    turns = [chains.draw(Random(seed)) for seed in range(shots + 1)]
    texts = [text for turn in turns for text in turn]
    messages = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]
    prompt = backbone.description.encode(messages[:-1])
    answer = backbone.description.tokenizer.encode(texts[-1])
    tail, examples, promptless = len(prompt) % block, Examples(0), 0
    for _ in range(200):
        example = examples.example(turns, block)
        ids, context = example.feed.ids, example.feed.context_rows
        seen = [*ids[: len(prompt) - tail], *ids[context : context + tail]]
        assert seen in (prompt, [MASK] * len(prompt))
        promptless += seen != prompt
        canvas = example.targets[tail:].tolist()
        assert canvas == answer + [EOS] * (len(canvas) - len(answer))
        assert chains.CANVAS <= len(canvas) < chains.CANVAS + block
        assert not example.weights[:tail].any()
    assert 0 < promptless < 20


@pytest.mark.slow
def test_training_lowers_the_loss(tmp_path):
    losses = []
    train(tmp_path, 12, 0, losses.append)
    assert max(losses[-3:]) < min(losses[:2])


@pytest.mark.slow
def test_fit_tiny_block_repeatably_writes_a_checkpoint_like_the_shipped_one(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    for folder in (first, second):
        result = run("fit", "tiny-block", "--steps", 2, "--out", folder)
        assert (result.returncode, result.stdout) == (0, f"{folder}\n")
    assert (first / "model.safetensors").read_bytes() == (second / "model.safetensors").read_bytes()
    for shipped in CHECKPOINT.glob("*.json"):
        assert (first / shipped.name).read_text() == shipped.read_text()
    info = load_backbone(str(first), device="cpu").info
    assert (info.family, info.block_size, info.mask_id, info.end_ids) == ("sdar", 4, MASK, (EOS,))


def solves(backbone, item, block, per_step):
    """Whether committing each step's most confident masks gives a right working."""
    ids = backbone.description.encode(item.prompt)
    start = len(ids)
    while len(ids) < start + chains.CANVAS:
        ids = np.append(ids, [MASK] * (block - len(ids) % block))
        for _ in range(block // per_step):
            masks = np.flatnonzero(ids == MASK)
            (output,) = backbone.run([block_feed(ids, block)])
            confidences, tokens = backbone.logits(output.features[masks]).softmax(-1).max(-1)
            best = confidences.argsort(descending=True)[:per_step].numpy()
            ids[masks[best]] = tokens.numpy()[best]
    return chains.is_solved(item.reference["chain"], backbone.description.decode(ids[start:].tolist()))


@pytest.mark.slow
def test_the_shipped_model_works_chains_and_trades_quality_for_steps(backbone):
    items = Chains(count=12).load(chat=True, seed=0).test
    assert sum(solves(backbone, item, block=4, per_step=1) for item in items) >= 11
    assert sum(solves(backbone, item, block=32, per_step=32) for item in items) <= 3

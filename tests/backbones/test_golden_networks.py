"""Each family computes what its authors' code computes, on the golden checkpoints."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from maskfront.backbones.backbone import load_backbone
from maskfront.backbones.feed import Feed, Past
from tests.models import DEVICE, GOLDEN, backbone

MODELS = ["llada", "dream", "mdlm", "sedd"]


def expected(model):
    return load_file(GOLDEN / model / "expected.safetensors")


def feed(ids, first=0, **options):
    return Feed(np.asarray(ids), first + np.arange(len(ids)), **options)


def golden_feed(want, row, **options):
    """SEDD's four sequences each have a noise level of their own."""
    return feed(want["input_ids"][row], time=float(want["t"][row]) if "t" in want else None, **options)


def assert_close(ours, theirs):
    torch.testing.assert_close(ours.cpu(), theirs.cpu(), atol=2e-4, rtol=0)


@pytest.mark.parametrize("model", MODELS)
def test_logits_hidden_states_and_attention(model):
    net, want = backbone(model), expected(model)
    feeds = [golden_feed(want, row, attention_layers=1, hidden_layers=net.info.depth + 1) for row in range(4)]
    for row, out in enumerate(net.run(feeds)):
        assert_close(net.logits(out.features), want["logits"][row])
        assert_close(out.features, want["final_hidden"][row])
        assert_close(torch.stack(out.hidden), want["hidden_states"][:, row])
        assert_close(out.attention, want["attention_last_layer"][row].mean(0))


@pytest.mark.parametrize("model", MODELS)
def test_neighbours_of_other_lengths_change_nothing_and_get_no_signals(model):
    net, want = backbone(model), expected(model)
    ids = want["input_ids"]
    outputs = net.run(
        [feed(ids[1, :7]), golden_feed(want, 0, attention_layers=2), feed(ids[2, :13]), golden_feed(want, 3)]
    )
    assert_close(net.logits(outputs[1].features), want["logits"][0])
    assert_close(net.logits(outputs[3].features), want["logits"][3])
    assert [out.attention is not None for out in outputs] == [False, True, False, False]
    assert not any(out.hidden or out.kv for out in outputs)


@pytest.mark.parametrize("cache", ["prefix", "dual"])
def test_cached_passes(cache):
    net, want = backbone("llada"), expected("llada")
    (filled,) = net.run([feed(want["cache_fill_ids"][0], keep_kv=True)])
    start, stop = want["cache_block"].tolist()
    stop, spans = (stop, (slice(0, start), slice(stop, 20))) if cache == "dual" else (20, (slice(0, start),))
    (out,) = net.run([feed(want["cache_step_ids"][0, start:stop], start, past=Past(filled.kv, spans))])
    assert_close(net.logits(out.features), want[f"cache_{cache}_logits"][0])


@pytest.mark.parametrize("model", MODELS)
def test_unedited_embeddings_reproduce_the_logits(model):
    net, want = backbone(model), expected(model)
    ids = want["input_ids"][0].numpy()
    edited = golden_feed(want, 0, embeddings=(np.arange(20), net.embed(ids)))
    (out,) = net.run([replace(edited, ids=np.zeros_like(ids))])
    assert_close(net.logits(out.features), want["logits"][0])


def test_a_nudge_moves_its_rows_from_its_layer_on():
    net, want = backbone("llada"), expected("llada")
    vector = np.linspace(-1, 1, net.info.width, dtype=np.float32)
    ids, states = want["input_ids"][0], want["hidden_states"][:, 0]
    nudged, plain = net.run([feed(ids, nudge=(2, slice(5, 20), vector), hidden_layers=4), feed(ids)])
    assert_close(nudged.hidden[1], states[1])
    assert_close(nudged.hidden[2][:5], states[2, :5])
    assert_close(nudged.hidden[2][5:], states[2, 5:] + torch.from_numpy(vector))
    assert_close(net.logits(plain.features), want["logits"][0])


@pytest.mark.parametrize("model", MODELS)
def test_bfloat16_stays_close_in_a_ragged_cached_batch(model):
    """On CUDA this is the fused variable-length kernel, which float32 never reaches."""

    def features(net):
        ids = expected(model)["input_ids"]
        fills = net.run(
            [feed(row[:size], keep_kv=True) for row, size in zip(ids, (20, 17, 12, 20), strict=True)]
        )
        pasts = [Past(out.kv, (slice(0, 4), slice(9, 12))) for out in fills]
        steps = net.run(
            [feed(ids[0]), *(feed(row[4:9], 4, past=past) for row, past in zip(ids, pasts, strict=True))]
        )
        return torch.cat([out.features.float() for out in (*fills, *steps)])

    exact = features(backbone(model))
    rounded = features(load_backbone(str(GOLDEN / model), device=DEVICE, dtype="bfloat16"))
    assert 0 < (rounded - exact).norm() / exact.norm() < 0.06

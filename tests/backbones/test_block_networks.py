"""The block models compute what their authors' code computes, on the golden checkpoints."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from maskfront.backbones.feed import Feed, Past, block_horizons
from maskfront.backbones.models.rotary import periods
from tests.models import GOLDEN, backbone


def expected(model):
    return load_file(GOLDEN / model / "expected.safetensors")


def feed(ids, first=0, block=None, **options):
    horizons = block_horizons(len(ids), block) if block else None
    return Feed(np.asarray(ids), first + np.arange(len(ids)), horizons=horizons, **options)


def assert_close(ours, theirs):
    torch.testing.assert_close(ours.cpu(), theirs, atol=2e-4, rtol=0)


def encoded(net, ids):
    """A causal pass, and the cache that it leaves."""
    cache = net.new_cache(64)
    (out,) = net.run([feed(ids, block=1, past=Past(cache, (slice(0, 0),)), stored=len(ids))])
    return out, Past(cache, (slice(0, len(ids)),))


@pytest.mark.parametrize("model", ["sdar", "llada2", "nemotron"])
def test_logits_hidden_states_and_attention(model):
    net, want = backbone(model), expected(model)
    block = int(want["block_sizes"][0]) if "block_sizes" in want else None
    feeds = [feed(ids, block=block, attention_layers=1, hidden_layers=4) for ids in want["input_ids"]]
    for row, out in enumerate(net.run(feeds)):
        assert_close(net.logits(out.features), want["logits"][row])
        assert_close(torch.stack(out.hidden), want["hidden_states"][:, row])
        assert_close(out.attention, want["attention_last_layer"][row].mean(0))


@pytest.mark.parametrize("model", ["sdar", "llada2"])
def test_the_second_block_size(model):
    net, want = backbone(model), expected(model)
    outputs = net.run([feed(ids, block=int(want["block_sizes"][1])) for ids in want["input_ids"]])
    assert_close(torch.stack([net.logits(out.features) for out in outputs]), want["logits_second_block_size"])


def test_nemotron_causally_and_over_its_cache():
    net, want = backbone("nemotron"), expected("nemotron")
    for ids, causal, denoised in zip(
        want["input_ids"], want["causal_logits"], want["block_logits"], strict=True
    ):
        prompt, past = encoded(net, ids[:27])
        (block,) = net.run([feed(ids[27:], 27, past=past, stored=0)])
        assert_close(net.logits(prompt.features), causal[:27])
        assert_close(net.logits(block.features), denoised)


def test_the_real_nemotrons_rotary_frequencies():
    tiny = backbone("nemotron").network.shape
    scaling = tiny.rope_scaling | {"original_max_position_embeddings": 16384, "beta_fast": 32, "beta_slow": 1}
    real = replace(tiny, head_dim=128, rope_theta=1e6, rope_scaling=scaling)
    ours = 1 / periods(real, torch.device("cpu"))
    torch.testing.assert_close(ours, expected("nemotron")["rotary_frequencies_3b"].float(), atol=0, rtol=2e-6)


@pytest.mark.parametrize("prompt", ["short", "long"])
def test_diffusion_gemmas_encoder_decoder_and_self_conditioning(prompt):
    net = backbone("diffusion_gemma")
    tensors = expected("diffusion_gemma").items()
    want = {name.removeprefix(f"{prompt}_"): one for name, one in tensors if name.startswith(prompt)}
    for row, ids in enumerate(want["prompt_ids"]):
        out, past = encoded(net, ids)
        assert_close(out.features, want["encoder_final_hidden"][row])
        (first,) = net.run([feed(want["canvas_ids"][row], len(ids), past=past, stored=0)])
        assert_close(logits := net.logits(first.features), want["logits"][row])
        options = {"conditioning": net.expected_embeddings((logits / 0.8).softmax(-1)), "hidden_layers": 4}
        (second,) = net.run([feed(want["second_canvas_ids"][row], len(ids), past=past, stored=0, **options)])
        assert_close(net.logits(second.features), want["second_logits"][row])
        assert_close(torch.stack(second.hidden), want["second_hidden_states"][:, row])


def test_an_expert_runs_only_on_the_tokens_routed_to_it():
    net, want = backbone("llada2"), expected("llada2")
    mixture, shape, routed = net.network.blocks[1].mlp, net.network.shape.experts, []
    hook = mixture.experts.gate_up.register_forward_pre_hook(lambda module, inputs: routed.append(inputs))
    net.run([feed(want["input_ids"][0], block=int(want["block_sizes"][0]))])
    hook.remove()
    ((rows, ends),) = routed
    assert len(rows) == 24 * shape.per_token
    assert (
        ends.cpu().diff(prepend=torch.zeros(1)).tolist() == (want["expert_weights"][0, 0] > 0).sum(0).tolist()
    )

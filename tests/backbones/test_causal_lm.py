"""Ordinary causal LMs give the greedy ids of `transformers`."""

import json

import numpy as np
import pytest
import torch
import transformers

import maskfront
from maskfront.backbones.backbone import load_backbone
from maskfront.backbones.description import describe
from maskfront.backbones.feed import Feed, block_horizons
from maskfront.errors import UserError
from tests.backbones.folders import edit_json, logits_of
from tests.models import DEVICE

SIZES = {
    "vocab_size": 96,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "initializer_range": 0.3,
    "eos_token_id": 95,
}
SCALED = {"factor": 4.0, "original_max_position_embeddings": 64, "rope_theta": 1000.0}
VARIANTS = {
    "llama": {},
    "llama 3": {
        "rope_parameters": {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0, **SCALED}
    },
    "llama linear": {"rope_parameters": {"rope_type": "linear", "factor": 2.0, "rope_theta": 500.0}},
    "qwen2 tied": {"tie_word_embeddings": True},
    "qwen2 yarn": {"rope_parameters": {"rope_type": "yarn", **SCALED}},
    "qwen3": {"head_dim": 16},
    "mistral": {"sliding_window": 64},
}
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def saved(variant, folder):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(variant.split()[0], **SIZES, **VARIANTS[variant])
    model = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for weight in model.parameters():
        weight += (
            0.1 * torch.randn_like(weight) * (weight.dim() == 1)
        )  # Or norms and biases would do nothing.
    model.save_pretrained(folder)
    return model


@pytest.mark.parametrize("variant", VARIANTS)
def test_logits_and_greedy_ids_of_a_random_model(variant, tmp_path):
    theirs, ours = saved(variant, tmp_path), maskfront.load(str(tmp_path), device=DEVICE, dtype="float32")
    ids, net = np.random.default_rng(0).integers(95, size=45), ours.engine.backbone
    (out,) = net.run([Feed(ids, np.arange(45), horizons=block_horizons(45, 1))])
    want = theirs(torch.tensor(ids)[None]).logits[0]
    torch.testing.assert_close(net.logits(out.features).cpu(), want, atol=2e-4, rtol=0)

    prompts = [ids[:size].tolist() for size in (1, 40, 45)]
    decodes = ours.generate_many(ours.request(prompt, {"length": 12}) for prompt in prompts)
    for prompt, decoded in zip(prompts, decodes, strict=True):
        greedy = theirs.generate(torch.tensor([prompt]), max_new_tokens=12, do_sample=False)[0, len(prompt) :]
        assert (decoded.ids[: len(greedy)], decoded.passes) == (greedy.tolist(), len(greedy))


def assert_same_logits(folder, theirs):
    ids = list(range(3, 40))
    ours = logits_of(load_backbone(str(folder), device=DEVICE, dtype="float32"), ids)
    torch.testing.assert_close(ours, theirs(torch.tensor([ids])).logits[0], atol=2e-4, rtol=0)


def test_a_config_without_rope_theta_has_that_of_transformers(tmp_path):
    theirs = saved("llama", tmp_path)
    edit_json(tmp_path / "config.json", ("rope_parameters",), rope_scaling=None)
    assert_same_logits(tmp_path, theirs)


def test_rope_scaling_replaces_rope_parameters_as_in_transformers(tmp_path):
    saved("llama linear", tmp_path)
    scaling = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
    edit_json(tmp_path / "config.json", rope_scaling=scaling)
    with pytest.warns(UserWarning, match=r"rope_theta is 10000\.0 and not 500\.0"):
        assert_same_logits(tmp_path, transformers.AutoModelForCausalLM.from_pretrained(tmp_path))


def test_a_mistral_config_without_a_window_has_that_of_transformers(tmp_path):
    saved("mistral", tmp_path)
    edit_json(tmp_path / "config.json", ("sliding_window",), max_position_embeddings=32768)
    assert describe(str(tmp_path)).info.max_length == transformers.MistralConfig().sliding_window


def test_a_stored_head_that_differs_is_used_although_the_config_ties_it(tmp_path):
    saved("llama", tmp_path)
    edit_json(tmp_path / "config.json", tie_word_embeddings=True)
    assert_same_logits(tmp_path, transformers.AutoModelForCausalLM.from_pretrained(tmp_path))


def test_a_sliding_window_bounds_the_length(tmp_path):
    saved("mistral", tmp_path)
    with pytest.raises(UserError, match="do not fit the 64 positions"):
        maskfront.load(str(tmp_path)).request([1] * 60, {"length": 8})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rope_parameters": {"rope_type": "longrope", "rope_theta": 1e4}}, "positions as 'longrope'"),
        ({"quantization_config": {"quant_method": "awq"}}, "sets quantization_config"),
        ({"attention_bias": True}, "sets attention_bias"),
        (
            {"model_type": "qwen2", "architectures": ["Qwen2ForSequenceClassification"]},
            "to Qwen2ForSequenceClassification, which is no causal LM",
        ),
        (
            {"model_type": "qwen3", "auto_map": {"AutoModel": "own.Model"}, "mask_token_id": 9},
            "diffusion model converted from qwen3",
        ),
    ],
)
def test_a_variant_that_is_another_function_is_refused(change, message, tmp_path):
    config = transformers.LlamaConfig(**SIZES).to_dict() | change
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(UserError, match=message):
        describe(str(tmp_path))


@pytest.mark.parametrize(
    ("prompt", "recipe", "message"),
    [
        ([3], {"rule": "threshold"}, "threshold is not defined for .* one token a pass"),
        ([3], {"rule": {"name": "quota", "per_step": 2}}, r"quota\(per_step=2\) is not defined"),
        ([3], {"block": 4}, "Leave `block` out"),
        ([3], {"guidance": {"name": "cfg", "omega": 1}}, "Leave `guidance` out"),
        ([], {}, "cannot be empty"),
    ],
)
def test_what_a_causal_lm_cannot_do_is_refused_by_name(prompt, recipe, message, tmp_path):
    saved("llama", tmp_path)
    with pytest.raises(UserError, match=message):
        maskfront.load(str(tmp_path)).request(prompt, recipe)


@pytest.mark.slow
def test_real_weights_tokenizer_and_template_give_the_ids_of_transformers():
    try:
        ours = maskfront.load(SMOL, device=DEVICE, dtype="float32")
        ours.description.checkpoint.shards()
    except UserError as error:
        pytest.skip(f"needs the hub: {error}")
    folder = ours.description.checkpoint.folder
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    questions = ["What is the capital of France?", "Write a Python function that adds two numbers."]
    requests = [ours.request(question, {"length": 16}) for question in questions]
    texts = []
    for question, request, decoded in zip(questions, requests, ours.generate_many(requests), strict=True):
        chat = tokenizer.apply_chat_template(
            [{"role": "user", "content": question}], add_generation_prompt=True
        )
        ids = theirs.generate(torch.tensor([chat["input_ids"]]), max_new_tokens=16, do_sample=False)[
            0
        ].tolist()
        assert [*request.prompt_ids, *decoded.ids][: len(ids)] == ids
        texts.append(decoded.text)
    assert "Paris" in texts[0]

"""Merged adapters against `peft` itself, on small random models."""

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch import nn

from maskfront.backbones.backbone import load_backbone
from maskfront.backbones.description import describe
from tests.backbones.folders import copied, logits_of
from tests.backbones.test_masked_lm import save_random
from tests.models import DEVICE, GOLDEN

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")
IDS = [0, 9, 4, 7, 3, 12, 3, 20, 5, 2]
PROJECTIONS = {"target_modules": ["q_proj", "v_proj", "up_proj", "down_proj"]}


def trained(model, folder, **settings):
    """Wrap a model, move all that `peft` would train, and save the adapter."""
    torch.manual_seed(0)
    model = peft.get_peft_model(model, peft.LoraConfig(**{"r": 4, "lora_alpha": 6, **settings})).eval()
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return model


def load(folder, dtype="float32"):
    return load_backbone(str(folder), device=DEVICE, dtype=dtype)


@torch.no_grad()
def assert_computes(folder, theirs, base):
    ours = logits_of(load(folder), IDS)
    torch.testing.assert_close(ours, theirs(input_ids=torch.tensor([IDS])).logits[0], atol=2e-4, rtol=0)
    plain = logits_of(load(base), IDS)
    assert (ours[:, : plain.shape[1]] - plain).abs().max() > 0.01


def causal_lm(folder, tied=False):
    """Qwen2's shape, since it has biases."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.Qwen2Config(
        vocab_size=40, num_hidden_layers=2, eos_token_id=1, initializer_range=0.2, **sizes
    )
    config.tie_word_embeddings = tied
    transformers.Qwen2ForCausalLM(config).save_pretrained(folder)
    return transformers.AutoModelForCausalLM.from_pretrained(folder)


VARIANTS = {
    "plain": PROJECTIONS,
    "all linear": {"target_modules": "all-linear"},
    "one layer": {**PROJECTIONS, "layers_to_transform": [1]},
    "rslora": {**PROJECTIONS, "use_rslora": True},
    "patterns": {
        **PROJECTIONS,
        "rank_pattern": {r"layers\.1\..*v_proj": 2, "v_proj": 6, "(up|down)_proj": 3},
        "alpha_pattern": {"^model.layers.0.mlp.up_proj": 20, "q_proj": 1},
    },
    "dora": {"target_modules": ["k_proj", "gate_proj", "embed_tokens"], "use_dora": True},
    "trained biases": {**PROJECTIONS, "bias": "all"},
    "lora_bias": {"target_modules": ["q_proj", "k_proj"], "lora_bias": True},
    "embedding": {"target_modules": ["embed_tokens"]},
    "head": {"target_modules": ["lm_head"]},
    "embedding and head": {"target_modules": ["embed_tokens", "lm_head"]},
    "saved embedding": {**PROJECTIONS, "modules_to_save": ["embed_tokens"]},
    "saved head and norms": {**PROJECTIONS, "modules_to_save": ["lm_head", "input_layernorm"]},
    "kept tied": {"target_modules": ["embed_tokens", "q_proj"], "ensure_weight_tying": True},
    "saved and kept tied": {**PROJECTIONS, "modules_to_save": ["embed_tokens"], "ensure_weight_tying": True},
}


@pytest.mark.parametrize("tied", [False, True], ids=["untied", "tied"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_merged_adapter_computes_what_peft_does(tmp_path, variant, tied):
    base, adapter = tmp_path / "base", tmp_path / "adapter"
    assert_computes(adapter, trained(causal_lm(base, tied), adapter, **VARIANTS[variant]), base)


@pytest.mark.parametrize("tied", [False, True], ids=["untied", "tied"])
@pytest.mark.parametrize("settings", [PROJECTIONS, VARIANTS["embedding and head"]], ids=["saved", "adapted"])
def test_an_adapter_may_add_tokens(tmp_path, settings, tied):
    base, adapter = tmp_path / "base", tmp_path / "adapter"
    model = causal_lm(base, tied)
    model.resize_token_embeddings(43, mean_resizing=False)
    assert_computes(adapter, trained(model, adapter, **settings), base)
    assert describe(str(adapter)).info.vocab_size == 43


def test_in_bfloat16_the_merged_weights_are_rounded_once(tmp_path):
    trained(causal_lm(tmp_path / "base"), tmp_path / "adapter", **PROJECTIONS)
    exact, rounded = (load(tmp_path / "adapter", dtype).network for dtype in ("float32", "bfloat16"))
    torch.testing.assert_close(rounded.state_dict(), exact.bfloat16().state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("is_beside", [False, True], ids=["base elsewhere", "base beside it"])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("modernbert", {"target_modules": ["Wqkv", "Wi", "tok_embeddings"], "use_dora": True}),
        ("bert", {"target_modules": ["query", "word_embeddings"], "bias": "all"}),
        ("bert", {"target_modules": ["value"], "modules_to_save": ["decoder"]}),
        ("roberta", {"target_modules": ["value"], "modules_to_save": ["lm_head"]}),
        ("electra", {"target_modules": "all-linear"}),
    ],
)
def test_a_masked_lm_computes_what_peft_does(tmp_path, kind, settings, is_beside):
    save_random(base := tmp_path / "base", kind)
    adapter = copied(base, tmp_path / "adapter") if is_beside else tmp_path / "adapter"
    theirs = trained(transformers.AutoModelForMaskedLM.from_pretrained(base), adapter, **settings)
    assert_computes(adapter, theirs, base)


def as_modules(tensors):
    """A tree of linear layers with these published names, for families without a stock class."""
    root = nn.Module()
    for name, tensor in tensors.items():
        if tensor.dim() == 2 and name.endswith(".weight"):
            *parents, leaf, _ = name.split(".")
            module = root
            for parent in parents:
                if parent not in module._modules:
                    module.add_module(parent, nn.Module())
                module = module._modules[parent]
            module.add_module(leaf, nn.Linear(*reversed(tensor.shape), bias=False))
            module._modules[leaf].weight.data.copy_(tensor)
    return root


@pytest.mark.parametrize(
    ("family", "targets"),
    [
        ("llada", ["k_proj", "attn_out", "ff_proj", "ff_out"]),
        ("dream", ["q_proj", "v_proj", "up_proj", "lm_head"]),
        ("sdar", ["k_proj", "o_proj", "gate_proj"]),
        ("llada2", ["query_key_value", "dense", "up_proj", "down_proj", "gate"]),
        ("nemotron", ["q_proj", "down_proj", "diffusion_head"]),
        ("diffusion_gemma", r"model\.decoder\.layers.*\.(q_proj|o_proj|up_proj)"),
        ("mdlm", ["attn_qkv", "attn_out", "linear"]),
        ("sedd", ["attn_qkv", "attn_out", "linear"]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*encoder")
def test_every_family_gets_the_weights_that_peft_merges(tmp_path, family, targets):
    adapter = copied(GOLDEN / family, tmp_path / "adapter")
    shards = describe(str(adapter)).checkpoint.shards()
    tensors = {name: tensor for shard in shards for name, tensor in load_file(shard).items()}
    merged = trained(as_modules(tensors), adapter, target_modules=targets).merge_and_unload().state_dict()
    by_peft = copied(GOLDEN / family, tmp_path / "merged")
    for shard in shards:
        own = load_file(shard)
        save_file({name: merged.get(name, own[name]) for name in own}, by_peft / shard.name)
    ours, theirs, plain = (
        load(folder).network.state_dict() for folder in (adapter, by_peft, GOLDEN / family)
    )
    torch.testing.assert_close(ours, theirs, atol=1e-6, rtol=0)
    assert sum(not ours[name].equal(plain[name]) for name in ours) >= 3

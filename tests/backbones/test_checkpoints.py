"""Finding checkpoints, and refusing broken ones with a message."""

import json
import shutil

import pytest
import torch

import maskfront
from maskfront import plugins
from maskfront.backbones.architectures.table import DREAM, LLADA
from maskfront.backbones.backbone import load_backbone
from maskfront.backbones.description import describe
from maskfront.backbones.loading.weights import allocate, save_transformer
from maskfront.backbones.registry import families
from maskfront.errors import UserError
from tests.backbones.folders import copied, edit_json, logits_of
from tests.models import GOLDEN, backbone

SHARD = "model-00002-of-00002.safetensors"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(GOLDEN / "llada", tmp_path / "llada")


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "config.json").unlink(), "has no config.json"),
        (lambda folder: (folder / "config.json").write_text("{"), "not valid JSON"),
        (lambda folder: (folder / SHARD).unlink(), f"lacks its weight file {SHARD}"),
        (lambda folder: (folder / SHARD).write_bytes(b"version https://git-lfs"), "is damaged"),
        (lambda folder: edit_config(folder, alibi=True), "sets alibi to True"),
        (lambda folder: edit_config(folder, n_layers=4), "lacks the tensor model.transformer.blocks.3"),
        (lambda folder: edit_config(folder, mlp_hidden_size=96), "config.json implies"),
        (lambda folder: edit_config(folder, mask_token_id=None), "lacks the key 'mask_token_id'"),
        (
            lambda folder: edit_config(folder, model_type="gpt2", mask_token_id=None),
            "The families are: causal_lm",
        ),
    ],
)
def test_a_broken_checkpoint_is_refused(folder, damage, message):
    damage(folder)
    with pytest.raises(UserError, match=message):
        load_backbone(str(folder), device="cpu")


@pytest.mark.parametrize(
    ("model", "file", "key", "value"),
    [
        ("sdar", "config.json", "mask_token_id", 151669),
        ("sdar", "config.json", "mask_token_id", "<MASK>"),
        ("sdar", "config.json", "eos_token_id", 160),
        ("sdar", "generation_config.json", "eos_token_id", [150, -1]),
        ("sdar", "generation_config.json", "max_new_tokens", "64"),
        ("sdar", "config.json", "rms_norm_eps", "1e-6"),
        ("sdar", "config.json", "rope_theta", float("nan")),
        ("sdar", "config.json", "rope_scaling", "yarn"),
        ("sdar", "config.json", "head_dim", 16.0),
        ("sdar", "config.json", "tie_word_embeddings", "false"),
        ("llada", "config.json", "mask_token_id", 126336),
        ("llada2", "config.json", "routed_scaling_factor", "2.5"),
        ("llada2", "config.json", "rope_theta", 0),
        ("llada2", "config.json", "n_group", 3),
        ("llada2", "config.json", "num_experts_per_tok", 17),
        ("llada2", "config.json", "partial_rotary_factor", 2),
        ("diffusion_gemma", "config.json", "text_config", []),
        ("diffusion_gemma", "generation_config.json", "eos_token_id", 999),
        ("diffusion_gemma", "generation_config.json", "sampler_config", 0.1),
    ],
)
def test_a_bad_value_is_refused_by_its_file_and_key(model, file, key, value, tmp_path):
    folder = copied(GOLDEN / model, tmp_path / model)
    edit_json(folder / file, **{key: value})
    with pytest.raises(UserError, match=f"^{file} of .* sets {key} to"):
        maskfront.load(str(folder)).preset()


def test_a_missing_folder_is_not_looked_for_on_the_hub(tmp_path):
    with pytest.raises(UserError, match="is not a folder\\. Give"):
        describe(str(tmp_path / "nothing"))


def test_identity_follows_the_weights_and_not_the_path(folder):
    original = describe(str(GOLDEN / "llada")).info.identity
    assert describe(str(folder)).info.identity == original
    data = bytearray((folder / SHARD).read_bytes())
    data[-1] ^= 1
    (folder / SHARD).write_bytes(data)
    assert describe(str(folder)).info.identity != original


def test_saving_and_loading_keeps_every_weight(tmp_path):
    shutil.copy(GOLDEN / "dream" / "config.json", tmp_path)
    original = backbone("dream").network
    save_transformer(original, DREAM, tmp_path)
    again = load_backbone(str(tmp_path), device="cpu", dtype="float32").network
    torch.testing.assert_close(again.state_dict(), original.state_dict(), atol=0, rtol=0, check_device=False)


@pytest.mark.parametrize(
    ("family", "sizes", "tensors", "size_in_bytes"),
    [
        (LLADA, [126464, 4096, 32, 32, 32, 12288], 291, 16_031_162_368),
        (DREAM, [152064, 3584, 28, 28, 4, 18944], 339, 15_231_233_024),
    ],
)
def test_the_real_sizes_give_the_published_tensor_counts(family, sizes, tensors, size_in_bytes):
    config = json.loads((GOLDEN / family.family / "config.json").read_text())
    config |= {keys[0]: size for keys, size in zip(family.config_keys.values(), sizes, strict=False)}
    state = allocate(family.shape(config, "real"), torch.device("meta"), torch.bfloat16).state_dict()
    assert sum(len(family.tensor_names(name)) for name in state) == tensors
    assert sum(tensor.nbytes for tensor in state.values()) == size_in_bytes


PLUGIN = """
from maskfront.backbones.architectures import TransformerArchitecture

MINE = TransformerArchitecture("mine", "block", options=lambda config, model: {"qk_norm": True}, block_size=4)
"""


def test_a_package_adds_an_architecture_through_its_entry_point(tmp_path, monkeypatch, request):
    folder = copied(GOLDEN / "sdar", tmp_path / "model", model_type="Mine")
    (tmp_path / "my_family.py").write_text(PLUGIN)
    (metadata := tmp_path / "my_family-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: my-family\nVersion: 1.0\n")
    points = "[maskfront.architectures]\nmine = my_family:MINE\n"
    (metadata / "entry_points.txt").write_text(points)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(plugins, "_modules_used", set())
    plugins._registered.cache_clear()
    request.addfinalizer(plugins._registered.cache_clear)
    mine, sdar = (load_backbone(str(one), device="cpu", dtype="float32") for one in (folder, GOLDEN / "sdar"))
    assert mine.info.family == "mine"
    assert "mine" in families()
    assert logits_of(mine, [4, 9, 7]).equal(logits_of(sdar, [4, 9, 7]))


@pytest.mark.parametrize("model", ["llada", "dream", "sdar", "llada2", "nemotron", "diffusion_gemma"])
def test_a_quantised_checkpoint_is_refused(model, tmp_path):
    folder = copied(GOLDEN / model, tmp_path / model, quantization_config={"quant_method": "fp8"})
    with pytest.raises(UserError, match="sets quantization_config"):
        describe(str(folder))

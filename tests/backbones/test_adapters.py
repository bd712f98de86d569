"""Finding an adapter's base, naming the pair, and refusing what cannot be merged."""

import shutil

import pytest
import torch
from safetensors.torch import save_file

import maskfront
from maskfront.backbones.backbone import load_backbone
from maskfront.backbones.description import describe
from maskfront.errors import UserError
from maskfront.fitting.store import known_parts
from maskfront.runtime.file_sync import model_folder
from tests.backbones.folders import copied, edit_json, logits_of, tokenizer_with
from tests.models import GOLDEN

TINY = describe("tiny").checkpoint.folder
MODULE = "base_model.model.model.transformer.blocks.0.v_proj"
IDS = [4, 9, 7, 3]


def adapter_in(folder, base="tiny", seed=0, tensors=None, **settings):
    """An adapter for `tiny`. `tensors` are added to its two, or with None removed."""
    folder.mkdir(exist_ok=True)
    down, up = 0.3 * torch.randn(2, 2, 96, generator=torch.Generator().manual_seed(seed))
    factors = {f"{MODULE}.lora_A.weight": down.clone(), f"{MODULE}.lora_B.weight": up.T.contiguous()}
    kept = {name: tensor for name, tensor in (factors | (tensors or {})).items() if tensor is not None}
    save_file(kept, folder / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": 2, "base_model_name_or_path": base and str(base)}
    edit_json(folder / "adapter_config.json", **config | settings)
    return folder


def logits(model):
    return logits_of(load_backbone(str(model), device="cpu", dtype="float32"), IDS)


def identity(model):
    return describe(str(model)).info.identity


def test_the_identity_follows_the_base_the_weights_and_the_scale_but_not_where_they_lie(tmp_path):
    named, base = adapter_in(tmp_path / "named"), copied(TINY, tmp_path / "base")
    beside = adapter_in(copied(TINY, tmp_path / "beside"), "lab/unreachable")
    relative = adapter_in(tmp_path / "relative", "../base", lora_dropout=0.1)
    for other in (beside, relative):
        assert identity(other) == identity(named)
        assert logits(other).equal(logits(named))
    assert not logits(named).equal(logits("tiny"))
    edit_json(base / "config.json", rope_theta=9)
    others = [
        "tiny",
        relative,
        adapter_in(tmp_path / "retrained", seed=1),
        adapter_in(tmp_path / "scaled", lora_alpha=3),
    ]
    assert len({*map(identity, others), identity(named)}) == 5
    assert not list(
        known_parts("learn2pd", describe(str(adapter_in(shutil.copytree(TINY, tmp_path / "all")))))
    )


def test_a_config_saved_without_weights_is_not_the_base(tmp_path):
    folder = adapter_in(tmp_path / "adapter")
    expected = identity(folder)
    shutil.copy(GOLDEN / "dream" / "config.json", folder)
    assert identity(folder) == identity(describe(str(folder)).checkpoint.source) == expected


def test_the_tokenizer_or_template_beside_an_adapter_is_the_one_used(tmp_path):
    base = copied(TINY, tmp_path / "model")
    (base / "chat_template.jinja").write_text("{{ messages[0].content }}AA")
    folder = adapter_in(tmp_path / "adapter", base)

    def spelt():
        model = describe(str(folder))
        assert describe(model.checkpoint.source).encode("AB") == model.encode("AB")
        return model.tokenizer.decode(model.encode("AB")), model.tokenizer.encode("A")

    own = describe("tiny").tokenizer.encode("A")
    assert spelt() == ("ABAA", own)
    edit_json(folder / "tokenizer_config.json", chat_template="{{ messages[0].content }}CC")
    assert spelt() == ("ABCC", own)
    tokenizer_with({"A": 50}).save(str(folder / "tokenizer.json"))
    edit_json(folder / "tokenizer_config.json", ["chat_template"])
    assert not describe(str(folder)).chats
    assert describe(str(folder)).tokenizer.token_id("A") == 50 != own[0]


def test_an_adapter_and_a_base_in_another_folder_travel_to_workers_as_one(tmp_path):
    folder = adapter_in(tmp_path / "adapter", base := copied(TINY, tmp_path / "base"))
    model, expected = describe(str(folder)), logits(folder)
    manifest = model_folder(model.checkpoint.source)._manifest
    (arrived := tmp_path / "node").mkdir()
    for name in manifest.stamps:
        shutil.copyfile(manifest.folder / name, arrived / name)
    shutil.rmtree(base)
    assert identity(arrived) == model.info.identity
    assert logits(arrived).equal(expected)


@pytest.mark.parametrize("is_on_the_hub", [False, True])
def test_a_base_on_the_hub_stays_at_the_commit_that_was_first_found(hub, tmp_path, is_on_the_hub):
    commit, folder = hub.push("lab/base", TINY), adapter_in(tmp_path / "adapter", "lab/base")
    hub.push("lab/adapter", folder)
    name = "lab/adapter" if is_on_the_hub else str(folder)
    model = describe(name)
    assert model.info.identity.startswith(f"lab/base@{commit}+lora:")
    assert "adapter_model.safetensors" in model_folder(model.checkpoint.source)._manifest.stamps
    assert "lab/base/model.safetensors" not in hub.fetched
    hub.push("lab/base", copied(TINY, tmp_path / "later", rope_theta=9))
    assert identity(name) != model.info.identity
    assert identity(model.checkpoint.source) == model.info.identity
    assert describe(name, measured=model.info.identity).info == model.info
    assert identity(adapter_in(tmp_path / "pinned", "lab/base", revision=commit)) == model.info.identity
    assert logits(model.checkpoint.source).equal(logits(adapter_in(tmp_path / "local")))


def test_a_repository_may_hold_both_the_model_and_the_adapter(hub, tmp_path):
    folder = adapter_in(copied(TINY, tmp_path / "both"), "lab/unreachable")
    commit = hub.push("lab/both", folder)
    assert describe("lab/both").checkpoint.source == f"lab/both@{commit}"
    assert logits("lab/both").equal(logits(folder))


def test_an_adapter_for_a_base_that_cannot_run_is_refused_by_the_configs_alone(hub, tmp_path):
    hub.push("lab/base", copied(GOLDEN / "llada2", tmp_path / "base", expert_capacity=48))
    hub.push("lab/adapter", adapter_in(tmp_path / "adapter", "lab/base"))
    with pytest.raises(UserError, match="expert_capacity"):
        describe("lab/adapter")
    assert hub.fetched == ["lab/adapter/adapter_config.json", "lab/base/config.json"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"peft_type": "IA3", "feedforward_modules": ["up"]}, "sets peft_type to 'IA3'"),
        ({"init_lora_weights": "pissa"}, "sets init_lora_weights to 'pissa'"),
        ({"alora_invocation_tokens": [5]}, "sets alora_invocation_tokens"),
        ({"trainable_token_indices": [5]}, "sets trainable_token_indices"),
        ({"layer_replication": [[0, 2], [1, 4]]}, "sets layer_replication"),
        ({"target_parameters": ["experts.up"]}, "sets target_parameters"),
        ({"invented_later": True}, "sets invented_later to True, but that key is unknown. Remove it"),
        ({"lora_alfa": 16}, "Did you mean 'lora_alpha'"),
        ({"peft_type": "lora"}, 'Write it as "LORA".$'),
        ({"use_qalora": True}, "sets use_qalora .* Merge the adapter"),
        ({"r": "big"}, "adapter_config.json, r: "),
        ({"rank_pattern": {"(": 2}}, "rank_pattern: .*regular expression"),
        ({"r": 4}, r"lora_A.weight has shape \[2, 96\].*imply \[4, 96\]"),
        ({"use_dora": True}, "lacks the tensor .*lora_magnitude_vector"),
        ({"base": None}, "names no base"),
        ({"base": "/no/such/model"}, "names a base that cannot be had.*/no/such/model"),
        ({"base": GOLDEN / "dream"}, "v_proj.lora_A.weight, which matches no weight"),
        ({"tensors": {f"{MODULE}.lora_B.weight": None}}, "lacks the tensor .*lora_B.weight"),
        ({"tensors": {f"{MODULE}.lora_magnitude_vector": torch.ones(96)}}, "vector, which matches no weight"),
        ({"tensors": {"base_model.model.score.weight": torch.ones(2)}}, "score.weight, which matches no"),
        ({"tensors": {"model.transformer.ln_f.weight": torch.ones(2)}}, r"has shape \[2\], and must have"),
        ({"tensors": {f"{MODULE}.base_layer.weight": torch.ones(3)}}, "which is no matrix"),
        ({"tensors": {f"{MODULE}.lora_{side}.weight": None for side in "AB"}}, "holds no tensors"),
    ],
)
def test_what_cannot_be_merged_is_refused_by_name(tmp_path, settings, message):
    with pytest.raises(UserError, match=message):
        logits(adapter_in(tmp_path / "adapter", **settings))


def test_missing_damaged_and_stacked_adapters_are_refused(tmp_path):
    first = adapter_in(tmp_path / "first")
    with pytest.raises(UserError, match="has an adapter too"):
        describe(str(adapter_in(tmp_path / "second", first)))
    (first / "adapter_model.safetensors").write_text("version https://git-lfs")
    with pytest.raises(UserError, match="is damaged"):
        maskfront.load(str(first))
    (first / "adapter_model.safetensors").rename(first / "adapter_model.bin")
    with pytest.raises(UserError, match=r"no adapter_model\.safetensors"):
        maskfront.load(str(first))


def test_an_adapter_keeps_the_sampler_that_the_name_of_its_base_implies(tmp_path):
    adapter = adapter_in(tmp_path / "tuned", copied(GOLDEN / "llada2", tmp_path / "LLaDA2.1-mini"))
    assert maskfront.load(str(adapter)).preset().recipe.rule.name == "edit"

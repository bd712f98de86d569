"""What is fetched from the hub, and what is said when it cannot be."""

import logging

import pytest
import torch
from safetensors.torch import load_file

from maskfront.backbones.description import describe
from maskfront.errors import UserError
from tests.backbones.folders import copied
from tests.models import GOLDEN

TINY = describe("tiny").checkpoint.folder


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "sdar_moe"}, "model_type 'sdar_moe'.*The families are: causal_lm, diffusion_gemma"),
        ({"model_type": "llada2_moe", "expert_capacity": 48}, "as LLaDA2.2 does"),
        ({"quantization_config": {"bits": 4}}, "sets quantization_config"),
    ],
)
def test_a_model_that_cannot_run_is_refused_by_its_config_alone(hub, tmp_path, changes, message):
    folder = copied(GOLDEN / "llada2", tmp_path / "model", **changes)
    (folder / "tokenizer.json").write_text("{}")
    hub.push("lab/model", folder)
    with pytest.raises(UserError, match=message):
        describe("lab/model")
    assert hub.fetched == ["lab/model/config.json"]


def test_the_weights_are_fetched_last_and_at_the_commit_that_was_described(hub, tmp_path):
    commit = hub.push("lab/model", TINY)
    model = describe("lab/model")
    assert model.info.identity == model.checkpoint.source == f"lab/model@{commit}"
    assert model.encode("shuffle AB") == describe("tiny").encode("shuffle AB")
    assert "lab/model/model.safetensors" not in hub.fetched
    later = hub.push("lab/model", GOLDEN / "dream")
    assert model.checkpoint.shards()[0].read_bytes() == (TINY / "model.safetensors").read_bytes()
    assert describe("lab/model").checkpoint.revision == later
    assert describe("lab/model", measured=model.info.identity).info == model.info
    assert describe(f"lab/model@{later}", measured=model.info.identity).checkpoint.revision == later


def test_a_mirror_whose_listing_is_ahead_of_its_files_gives_the_commit_that_it_holds(hub):
    commit, hub.listed["main"] = hub.push("lab/model", TINY), "f" * 40
    for hub.is_up in (True, True, False):
        assert describe("lab/model").info.identity == f"lab/model@{commit}"


def test_each_failure_names_its_own_cause(hub):
    hub.push("lab/closed", TINY)
    hub.gated.add("lab/closed")
    for name, message in [
        ("lab/closed", "is gated. Accept its terms"),
        ("lab/absent", "has no such repository"),
        ("lab/closed@v2", "has no revision 'v2'"),
    ]:
        with pytest.raises(UserError, match=message):
            describe(name)
    hub.is_up = False
    with pytest.raises(UserError, match=r"could not be fetched.*the connection"):
        describe("lab/other")


def test_sedds_pickle_is_fetched_without_a_complaint(hub, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("huggingface_hub"), "propagate", True)
    folder = copied(GOLDEN / "sedd", tmp_path / "sedd")
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    hub.push("lab/sedd", folder)
    checkpoint = describe("lab/sedd").checkpoint
    assert checkpoint.shards() == checkpoint.shards() == [checkpoint.folder / "pytorch_model.bin"]
    assert hub.fetched == ["lab/sedd/config.json", "lab/sedd/pytorch_model.bin"]
    assert not caplog.messages


@pytest.mark.parametrize(("given", "meant"), [("tiny_block", "tiny-block"), ("Tiny", "tiny")])
def test_a_misspelt_registered_name_is_suggested(hub, given, meant):
    hub.is_up = False
    with pytest.raises(UserError, match=f"Did you mean '{meant}'"):
        describe(given)

"""A release finds the weights, the adapter and the prompt format that it was measured with."""

import shutil

import pytest

import maskfront
from maskfront.backbones.description import describe
from maskfront.errors import UserError
from maskfront.fingerprints import fingerprint
from maskfront.methods import Part
from maskfront.records.folder import SweepFolder
from maskfront.registry.packaging import pack
from maskfront.registry.release import Backbone
from maskfront.registry.weights import find_model
from maskfront.serving.catalog import Catalog
from maskfront.serving.options import Options
from tests.backbones.folders import copied, edit_json
from tests.backbones.test_adapters import TINY, adapter_in, logits
from tests.serving.fronts import SUDOKU, point, swept

pytestmark = pytest.mark.usefixtures("home")


def plain_sweep(tmp_path, model):
    return swept(tmp_path / "sweep", [point(0, {})], model=model)


def go_offline(hub, tmp_path):
    hub.is_up = False
    shutil.rmtree(tmp_path / "hub-cache")


def retrained(folder):
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"\x01")
    return str(folder)


@pytest.mark.parametrize("is_downloaded", [False, True])
def test_a_copy_of_the_hubs_weights_is_served_offline_with_its_parts(hub, tmp_path, is_downloaded):
    hub.push("lab/tiny", TINY)
    model, part = describe("lab/tiny"), Part.read(TINY / "parts" / "learn2pd.safetensors", "learn2pd", "")
    part.backbone = model.info.identity
    part.save(file := tmp_path / "part.safetensors")
    if is_downloaded:
        model.checkpoint.shards()
    recipe = {"rule": {"name": "learn2pd", "part": str(file)}}
    maskfront.publish(swept(tmp_path / "sweep", [point(0, recipe)], model="lab/tiny"))
    assert ("lab/tiny/model.safetensors" in hub.fetched) == is_downloaded
    go_offline(hub, tmp_path)
    copy = copied(TINY, tmp_path / "copy")
    assert Catalog(Options(name="puzzles", model=str(copy))).first.model.checkpoint.folder == copy
    expected = maskfront.load("tiny").generate(SUDOKU, {"rule": "learn2pd", "length": 16})
    assert maskfront.load(str(copy)).generate(SUDOKU, "puzzles@1").ids == expected.ids
    with pytest.raises(UserError, match="were measured on lab/tiny@"):
        Catalog(Options(name="puzzles", model=retrained(copy)))


def test_for_a_release_without_checksums_the_hub_is_asked(hub, tmp_path):
    identity = f"lab/tiny@{hub.push('lab/tiny', TINY)}"
    backbone, copy = Backbone(source=identity, identity=identity), copied(TINY, tmp_path / "copy")
    assert find_model(backbone, str(copy)).checkpoint.folder == copy
    assert "lab/tiny/model.safetensors" not in hub.fetched
    others = [
        retrained(copied(TINY, tmp_path / "retrained")),
        copied(TINY, tmp_path / "edited", rope_theta=9),
    ]
    for other in others:
        with pytest.raises(UserError, match="were measured on lab/tiny@"):
            find_model(backbone, str(other))
    go_offline(hub, tmp_path)
    with pytest.raises(UserError, match="has no checksums"):
        find_model(backbone, str(copy))


def test_an_adapter_is_published_with_the_base_in_its_folder(tmp_path):
    folder = adapter_in(tmp_path / "adapter", base := copied(TINY, tmp_path / "base"))
    expected = logits(folder)
    maskfront.publish(plain_sweep(tmp_path, folder))
    shutil.rmtree(folder)
    shutil.rmtree(base)
    assert logits(maskfront.load("puzzles").description.checkpoint.source).equal(expected)


def test_an_adapter_is_published_with_the_commit_of_its_base_on_the_hub(hub, tmp_path):
    hub.push("lab/tiny", TINY)
    folder = adapter_in(tmp_path / "adapter", "lab/tiny")
    sweep, expected = plain_sweep(tmp_path, folder), logits(folder)
    hub.push("lab/tiny", copied(TINY, tmp_path / "later", rope_theta=9))
    maskfront.publish(sweep)
    shutil.rmtree(folder)
    edition = Catalog(Options(name="puzzles")).first
    assert "model.safetensors" not in edition.release.backbone.weights.files
    assert logits(edition.model.checkpoint.source).equal(expected)
    go_offline(hub, tmp_path)
    copy = adapter_in(copied(TINY, tmp_path / "copy"))
    assert find_model(edition.release.backbone, str(copy)).checkpoint.folder == copy
    with pytest.raises(UserError, match="were measured on lab/tiny@"):
        find_model(edition.release.backbone, str(adapter_in(copy, seed=1)))


def test_what_was_measured_while_an_adapter_was_ignored_decodes_without_it(tmp_path):
    """Release 0.1.0 also stored the adapter's config with such a model, but not the adapter's weights."""
    folder = copied(TINY, tmp_path / "model")
    backbone = pack(plain_sweep(tmp_path, folder)).release.backbone
    adapter_in(folder)
    for _ in ("as it was swept", "as it was stored"):
        with pytest.warns(UserWarning, match="measured without the adapter"):
            model = find_model(backbone)
        assert logits(model.checkpoint.source).equal(logits("tiny"))
        (folder / "adapter_model.safetensors").unlink(missing_ok=True)


@pytest.mark.parametrize("chat", [False, True])
def test_a_release_has_the_prompt_format_that_its_sweep_recorded(tmp_path, chat):
    """Release 0.1.0 gave raw text to a model of this name."""
    model = copied(TINY, tmp_path / "tiny-base-sft")
    edit_json(model / "tokenizer_config.json", chat_template="{{ bos_token }}{{ messages[-1].content }}")
    folder, description = SweepFolder(plain_sweep(tmp_path, model)), describe(str(model))
    asked = {
        "shuffle AB": ("shuffle AB", ""),
        "user: shuffle CD\n\nassistant: D": ([{"role": "user", "content": "shuffle CD"}], "D"),
    }
    ids = [description.encode(prompt, chat=chat, prefill=prefill) for prompt, prefill in asked.values()]
    with folder.locked():
        folder.write_items([{"item": text, "split": "search", "prompt": text} for text in asked])
        folder.write_manifest(
            folder.manifest().model_copy(update={"search_fingerprint": fingerprint(ids, 5)})
        )
    assert pack(folder.path).release.chat == chat

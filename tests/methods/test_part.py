"""A fitted part survives the disk, and one that cannot be trusted is refused with the command to mend it."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from maskfront.backbones.info import BackboneInfo
from maskfront.errors import UserError
from maskfront.methods import Part

INFO = BackboneInfo("small", "llada", "abc", 10, 4, 4, 1, 32, mask_id=1, end_ids=(0,))


@pytest.fixture
def part():
    tensors = {"weight": np.arange(6, dtype=np.float32).reshape(2, 3).T, "ids": np.array([7, 8])}
    return Part("probe", INFO.identity, tensors, {"shape": {"width": 3}}, {"val_loss": 0.25})


@pytest.fixture
def path(part, tmp_path):
    part.save(tmp_path / "probe.safetensors")
    return tmp_path / "probe.safetensors"


def test_round_trip(part, path):
    loaded = Part.load(path, "probe", INFO)
    assert (loaded.config, loaded.metrics, loaded.digest) == (part.config, part.metrics, part.digest)
    assert loaded.tensors.keys() == part.tensors.keys()
    for name, tensor in part.tensors.items():
        np.testing.assert_array_equal(loaded.tensors[name], tensor, strict=True)


def test_the_digest_follows_what_decides_a_decode(part):
    assert replace(part, metrics={}).digest == part.digest
    assert replace(part, config={}).digest != part.digest
    assert replace(part, tensors={**part.tensors, "ids": np.array([7, 9])}).digest != part.digest


def test_what_is_built_is_shared_but_does_not_travel(part):
    first = part.built("cpu", lambda: lambda: "no pickle can hold this")
    assert part.built("cpu", object) is first
    assert part.built("cuda", object) is not first
    assert pickle.loads(pickle.dumps(part)).built("cpu", lambda: "afresh") == "afresh"


def test_a_later_format_is_refused(part, path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr("maskfront.methods.part.FORMAT", 2)
        part.save(path)
    with pytest.raises(UserError, match="later maskfront"):
        Part.load(path, "probe", INFO)


def test_another_kind_is_refused(path):
    with pytest.raises(UserError, match=r"for probe, not for filter.*maskfront fit filter --model small"):
        Part.load(path, "filter", INFO)


def test_another_backbone_is_refused(path):
    with pytest.raises(UserError, match=r"backbone abc, not for xyz.*maskfront fit probe"):
        Part.load(path, "probe", replace(INFO, identity="xyz"))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"no file .*absent"):
        Part.load(tmp_path / "absent", "probe", INFO)


def with_facts(text):
    return lambda data: safetensors.numpy.save({"weight": np.zeros(1)}, text and {"maskfront": text})


DAMAGE = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[:-5],
    "text": lambda data: b"version https://git-lfs.github.com/spec/v1\n",
    "other safetensors": with_facts(None),
    "facts that are not JSON": with_facts("{"),
    "facts that are no mapping": with_facts("3"),
    "facts left out": with_facts('{"format": 1}'),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_file_is_refused(path, damage):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(UserError, match=r"damaged.*maskfront fit probe"):
        Part.load(path, "probe", INFO)

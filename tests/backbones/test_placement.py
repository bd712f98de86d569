"""A model over several devices. Without two GPUs, the meta device stands in for the second."""

import json

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from maskfront.backbones.architectures.dit import SEDD
from maskfront.backbones.architectures.table import LLADA
from maskfront.backbones.backbone import load_backbone
from maskfront.backbones.batch import Batch
from maskfront.backbones.feed import Feed, Past
from maskfront.backbones.loading.placement import place, shares
from maskfront.backbones.models.dit import Dit
from maskfront.backbones.models.transformer import Transformer
from maskfront.engine.engine import Engine
from maskfront.errors import UserError
from tests.models import GOLDEN, decode, request

SEVERAL = "cuda:0,cuda:1" if torch.cuda.device_count() > 1 else "cpu,cpu"


class AsStrictAsCuda(TorchDispatchMode):
    """Operands must share a device. What is copied back from the meta device, which has no data, is zero."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        devices = {
            leaf.device for leaf in tree_leaves((args, kwargs)) if torch.is_tensor(leaf) and leaf.dim()
        }
        assert len(devices) < 2, operation
        if operation is torch.ops.aten._to_copy.default and args[0].is_meta:
            return torch.zeros_like(args[0], **kwargs)
        return operation(*args, **kwargs)


def test_the_first_device_takes_fewer_of_llada_8b_for_it_has_the_embedding_and_the_head():
    block, rest = 4096 * (4 * 4096 + 3 * 12288), 2 * 126464 * 4096
    assert shares(rest, [block] * 32, 1) == [0] * 32
    assert shares(rest, [block] * 32, 2) == [0] * 14 + [1] * 18
    assert np.bincount(shares(rest, [block] * 32, 4)).tolist() == [4, 10, 9, 9]


@pytest.mark.parametrize("model", ["dream", "sedd"])
def test_a_spread_model_decodes_the_same(model):
    spread = load_backbone(str(GOLDEN / model), device=SEVERAL, dtype="float32")
    recipe = {"length": 8, "block": 4, "cache": "dual"}
    (decoded,) = Engine(spread).decode([request([5, 17], "quota", **recipe)])
    assert decoded.ids == decode(model, [5, 17], "quota", **recipe).ids


@pytest.mark.parametrize(("kind", "family"), [(Transformer, LLADA), (Dit, SEDD)])
def test_no_operation_mixes_devices(kind, family):
    shape = family.shape(json.loads((GOLDEN / family.family / "config.json").read_text()), family.family)
    first, second = torch.device("cpu"), torch.device("meta")
    ids, depth = np.arange(6), shape.depth
    with torch.device("meta"):
        network = kind(shape)

    def run(*feeds):
        batch = Batch(feeds, depth, first)
        return batch.finish(network(batch))

    place(network, [first, second], torch.float32)
    with AsStrictAsCuda():
        nudge = (depth, slice(2, 6), np.ones(shape.width, np.float32))
        watched = Feed(ids, ids, allowed=np.tri(6, dtype=bool), attention_layers=depth, hidden_layers=depth)
        filled, seen = run(Feed(ids, ids, keep_kv=True, nudge=nudge, time=0.3), watched)
        (cached,) = run(Feed(ids[4:], ids[4:], past=Past(filled.kv, (slice(0, 4),))))
    assert (filled.kv[0].device, filled.kv[-1].device) == (first, second)
    assert {tensor.device for tensor in (cached.features, seen.attention, *seen.hidden)} == {first}


def test_a_missing_device_is_refused():
    with pytest.raises(UserError, match="no device 'cuda:99'"):
        load_backbone("tiny", device="cpu,cuda:99")

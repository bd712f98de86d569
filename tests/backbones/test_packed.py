"""Products from packed weights against torch's own."""

from types import SimpleNamespace

import pytest
import torch
from torch import nn

from maskfront.backbones.kernels import packed
from maskfront.backbones.kernels.blocked import BlockedLinear
from maskfront.backbones.kernels.packed import PackedGroupedLinear, PackedLinear, pack_products
from maskfront.backbones.models.mlp import GroupedLinear

pytestmark = pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"), reason="it needs AVX2 or AVX-512"
)


def frozen(layer):
    pack_products(layer.requires_grad_(False))
    return layer


@pytest.mark.parametrize(("inputs", "outputs", "bias"), [(384, 384, False), (33, 4200, True)])
def test_any_number_of_rows_gives_the_plain_product(inputs, outputs, bias):
    layer = frozen(nn.Linear(inputs, outputs, bias))
    assert type(layer) in (PackedLinear, BlockedLinear)
    for rows in (0, 1, 5, 64, 515):
        x = torch.randn(rows, 2 * inputs)[:, ::2]
        torch.testing.assert_close(layer(x), nn.Linear.forward(layer, x), atol=1e-5, rtol=0)


def test_experts_give_the_grouped_product_also_where_some_get_no_token():
    layer, x = frozen(GroupedLinear(5, 384, 384)), torch.randn(9, 384)
    ends = torch.tensor([0, 4, 4, 9, 9], dtype=torch.int32)
    assert type(layer) is PackedGroupedLinear
    torch.testing.assert_close(layer(x, ends), GroupedLinear.forward(layer, x, ends), atol=2e-5, rtol=0)


def test_a_network_that_is_widened_later_computes_in_its_new_dtype():
    layer, x = frozen(nn.Linear(384, 384)).double(), torch.randn(3, 384, dtype=torch.float64)
    assert layer(x).equal(nn.Linear.forward(layer, x))


def test_weights_that_would_fill_the_memory_are_not_copied(monkeypatch):
    monkeypatch.setattr(packed.psutil, "virtual_memory", lambda: SimpleNamespace(available=1 << 20))
    assert type(frozen(nn.Linear(384, 384))) is nn.Linear


def test_a_torch_without_these_operators_keeps_its_own_products(monkeypatch):
    monkeypatch.setattr(packed, "_works", packed._works.__wrapped__)
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", None)
    assert type(frozen(GroupedLinear(2, 384, 384))) is GroupedLinear

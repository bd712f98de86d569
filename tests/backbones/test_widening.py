"""16-bit products that are computed in float32, against torch's own."""

import pytest
import torch
from torch import nn

from maskfront.backbones.backbone import load_backbone
from maskfront.backbones.device import is_emulated
from maskfront.backbones.kernels.widening import WideningLinear, widen_products


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("shape", "outputs", "bias"), [((5, 48), 7, False), ((2, 3, 1024), 1100, True)])
@torch.no_grad()
def test_a_product_is_the_plain_one_to_the_last_place(dtype, shape, outputs, bias):
    torch.manual_seed(0)
    layer, x = nn.Linear(shape[-1], outputs, bias, dtype=dtype), torch.randn(shape, dtype=dtype)
    plain = layer(x)
    widen_products(layer)
    assert isinstance(layer, WideningLinear)
    torch.testing.assert_close(layer(x), plain, rtol=torch.finfo(dtype).eps, atol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_it_is_used_only_where_the_format_is_emulated_and_the_weights_keep_their_size(dtype):
    net = load_backbone("tiny", device="cpu", dtype=dtype)
    assert isinstance(net.network.head, WideningLinear) == is_emulated(net.device, net.dtype)
    assert {weight.dtype for weight in net.network.parameters()} == {getattr(torch, dtype)}
    assert not is_emulated(net.device, torch.float32)
    assert not is_emulated(torch.device("cuda"), net.dtype)

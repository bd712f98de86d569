"""Products from laid-out weights against torch's own."""

import pytest
import torch
from torch import nn

from maskfront.backbones.kernels.blocked import BlockedLinear, _works, block_products

pytestmark = pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() != "AVX2", reason="only processors with AVX2 take this path"
)


def blocked(inputs, outputs, bias=True):
    torch.manual_seed(0)
    layer = nn.Linear(inputs, outputs, bias).requires_grad_(False)
    block_products(layer)
    return layer


@pytest.mark.parametrize(("inputs", "outputs", "bias"), [(384, 384, False), (33, 4200, True)])
@pytest.mark.parametrize("shape", [(), (0,), (1,), (35,), (256,), (515,), (2, 7)], ids=str)
def test_any_number_of_rows_gives_the_plain_product(inputs, outputs, bias, shape):
    layer, x = blocked(inputs, outputs, bias), torch.randn(*shape, 2 * inputs)[..., ::2]
    assert type(layer) is BlockedLinear
    torch.testing.assert_close(layer(x), nn.Linear.forward(layer, x), atol=1e-5, rtol=0)


def test_no_product_converts_the_weights_again(capfd):
    layer, sizes = blocked(768, 2304), (1, 2, 3, 9, 35, 255, 420, 563)
    for rows in sizes:
        layer(torch.zeros(rows, 768))
    with torch.backends.mkldnn.verbose(torch.backends.mkldnn.VERBOSE_ON):
        for rows in sizes:
            layer(torch.zeros(rows, 768))
    log = capfd.readouterr().out
    assert ",convolution," in log
    assert ",reorder," not in log


def test_a_torch_without_these_operators_keeps_its_own_products(monkeypatch):
    monkeypatch.setattr("maskfront.backbones.kernels.blocked._works", _works.__wrapped__)
    monkeypatch.setattr(torch.ops.mkldnn, "_convolution_pointwise", None)
    assert type(blocked(384, 384)) is nn.Linear


def test_small_and_16_bit_layers_stay_as_they_are():
    block_products(half := nn.Linear(384, 384, dtype=torch.bfloat16))
    assert type(half) is type(blocked(64, 64)) is nn.Linear

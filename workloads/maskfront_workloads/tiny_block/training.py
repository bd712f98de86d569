"""Trains `tiny-block` with the block-diffusion loss, on chains drawn afresh for every batch."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from maskfront.backbones.architectures.table import SDAR
from maskfront.backbones.device import is_emulated
from maskfront.backbones.loading.weights import save_transformer
from maskfront.backbones.models.transformer import Transformer
from maskfront_workloads.tiny.optimisation import new_network, optimise
from maskfront_workloads.tiny_block.examples import Examples
from maskfront_workloads.tiny_block.vocabulary import CONFIG, write_vocabulary

_PEAK_RATE, _WEIGHT_DECAY = 3e-3, 0.05


def train(folder: Path, steps: int, seed: int, on_step: Callable[[float], None] = lambda loss: None) -> None:
    """Train on the CPU and write a checkpoint to `folder`. `on_step` gets each step's loss."""
    network = new_network(SDAR.shape(CONFIG, "tiny-block"), seed)
    if not is_emulated(torch.device("cpu"), torch.bfloat16):
        _multiply_in_bfloat16(network.blocks)
    optimise(network, _optimizers(network), Examples(seed).batch, steps, on_step)
    write_vocabulary(folder)
    save_transformer(network, SDAR, folder)


class _Bfloat16Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input.bfloat16(), self.weight.bfloat16()).float()


def _multiply_in_bfloat16(layers: nn.Module) -> None:
    """Make the linear layers, which have no biases, multiply in bfloat16. The weights stay in float32.

    Autocast would also narrow attention, whose backward pass on a CPU is slower in bfloat16.
    """
    for module in layers.modules():
        if type(module) is nn.Linear:
            module.__class__ = _Bfloat16Linear


def _optimizers(network: Transformer) -> list[torch.optim.Optimizer]:
    """Muon for the layers' matrices, and AdamW for the embedding, the head and the norms."""
    matrices = [parameter for parameter in network.blocks.parameters() if parameter.dim() > 1]
    gains = [parameter for parameter in network.parameters() if parameter.dim() == 1]
    others = [network.embedding.weight, network.head.weight, *gains]
    return [
        torch.optim.Muon(matrices, _PEAK_RATE, _WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, _PEAK_RATE, betas=(0.9, 0.98), weight_decay=0.0, fused=True),
    ]

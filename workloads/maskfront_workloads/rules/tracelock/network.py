"""The controller: a Transformer encoder with a logit for each position and one threshold for them all.

Shapes: B examples, T positions, F features, W the controller's width.
"""

from typing import Self

import torch
from torch import Tensor, nn

from maskfront.errors import UserError
from maskfront.methods import Floats, Part
from maskfront_workloads.rules.tracelock.features import features

_PREFIX = "controller."


class Controller(nn.Module):
    rates_W: Tensor
    phases_W: Tensor

    def __init__(
        self, inputs: int, width: int, depth: int, heads: int, ff_width: int, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.shape = {"inputs": inputs, "width": width, "depth": depth, "heads": heads, "ff_width": ff_width}
        self.input = nn.Linear(inputs, width)
        self.threshold_token = nn.Parameter(0.02 * torch.randn(width))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, heads, ff_width, dropout, batch_first=True, norm_first=True)
            for _ in range(depth)
        )
        self.norm = nn.LayerNorm(width)
        self.logit, self.threshold = nn.Linear(width, 1), nn.Linear(width, 1)
        channels_W = torch.arange(width)
        self.register_buffer("rates_W", 10_000.0 ** (-(channels_W // 2 * 2) / width), persistent=False)
        self.register_buffer("phases_W", channels_W % 2 * (torch.pi / 2), persistent=False)

    def forward(
        self, features_BTF: Tensor, positions_BT: Tensor, padding_BT: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The margins a - tau [B, T], whose sigmoids are the scores, and the threshold logits tau [B, 1].

        Positions count from the first generated one, so they mean the same after any prompt.
        """
        x_BTW = self.input(features_BTF) + (positions_BT[..., None] * self.rates_W + self.phases_W).sin()
        x_BTW = torch.cat((self.threshold_token.expand(len(x_BTW), 1, -1), x_BTW), 1)
        if padding_BT is not None:
            padding_BT = nn.functional.pad(padding_BT, (1, 0))
        for layer in self.layers:
            x_BTW = layer(x_BTW, src_key_padding_mask=padding_BT)
        x_BTW = self.norm(x_BTW)
        tau_B1 = self.threshold(x_BTW[:, 0])
        return self.logit(x_BTW[:, 1:])[..., 0] - tau_B1, tau_B1

    def tensors(self) -> dict[str, Floats]:
        """A copy of the weights, named as a part holds them."""
        return {_PREFIX + name: tensor.cpu().numpy().copy() for name, tensor in self.state_dict().items()}

    @classmethod
    def of(cls, part: Part, device: torch.device) -> Self:
        weights = {
            name.removeprefix(_PREFIX): torch.tensor(array)
            for name, array in part.tensors.items()
            if name.startswith(_PREFIX)
        }
        try:
            with torch.random.fork_rng(devices=[]):  # The initial weights would use up the caller's draws.
                controller = cls(**part.config["shape"])
            controller.load_state_dict(weights)
        except (KeyError, TypeError, RuntimeError) as error:
            raise UserError(
                "this part holds no whole TRACELOCK controller. Make one with `maskfront fit tracelock`."
            ) from error
        return controller.to(device).eval()


@torch.inference_mode()
def margins(part: Part, hidden_LTD: Tensor, confidence_T: Floats, start: int) -> Floats:
    """The margin of each position of one sequence, whose generated positions begin at `start`."""
    device = hidden_LTD.device
    controller = part.built(("controller", device), lambda: Controller.of(part, device))
    positions_T = torch.arange(-start, len(confidence_T) - start, device=device)
    margins_1T, _ = controller(features(part, hidden_LTD, confidence_T)[None], positions_T[None])
    return margins_1T[0].cpu().numpy()

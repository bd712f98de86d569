"""How much memory a decode takes, and how much there is for all of them."""

import torch

from maskfront.backbones.backbone import Backbone
from maskfront.engine.request import Request

_HOST_BUDGET = 512 << 20
_SHARE_OF_FREE = 0.7
_ACTIVATION_WIDTHS = 16
"""A generous count of the model-wide vectors that are alive for each token at the peak of a layer."""


def default_budget(backbone: Backbone) -> int:
    if backbone.device.type != "cuda":
        return _HOST_BUDGET
    return int(_SHARE_OF_FREE * min(map(_free_bytes, backbone.devices)))


def _free_bytes(device: torch.device) -> int:
    free, _ = torch.cuda.mem_get_info(device)
    return free + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def footprint(backbone: Backbone, request: Request) -> int:
    """An estimate in bytes of a decode's caches, and of its activations during a full pass."""
    info, recipe = backbone.info, request.recipe
    tokens = len(request.prompt_ids) + recipe.length
    per_token = _ACTIVATION_WIDTHS * info.width if info.transparent else 2 * info.vocab_size
    if recipe.cache != "none":
        per_token += 2 * info.depth * info.kv_width
    size = tokens * per_token * backbone.dtype.itemsize
    if any(method.needs.internals for method in recipe.methods):
        # Scores and weights in float32, for heads of the usual size, or a few heads in a small model.
        size += 8 * max(4, info.width // 128) * tokens**2
    return size * (2 if recipe.guidance else 1)

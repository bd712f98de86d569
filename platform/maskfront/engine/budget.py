"""How much memory a decode takes, how much there is for all of them, and how many are worth batching."""

from collections.abc import Iterable

from maskfront.backbones.backbone import Backbone
from maskfront.backbones.device import free_bytes
from maskfront.engine.kv_cache import PREFILL_ROWS
from maskfront.engine.request import Request

_HOST_BUDGET = 512 << 20
_SHARE_OF_FREE = 0.7
_ACTIVATION_WIDTHS = 16
"""A generous count of the model-wide vectors that are alive for each token at the peak of a layer."""
_CPU_DECODES, _CPU_ROWS = 16, 512
"""A processor's products gain nothing once a step has both."""
_NARROW = 256
"""A narrower model is bound by Python, whose cost a larger batch always spreads."""


def is_saturated(backbone: Backbone, in_flight: Iterable[Request]) -> bool:
    """Whether a further decode would only push the others' activations out of a processor's cache."""
    info = backbone.info
    if backbone.device.type != "cpu" or info.width < _NARROW:
        return False
    rows = [
        one.recipe.block_on(info)
        if info.has_exact_cache or one.recipe.cache == "dual"
        else len(one.prompt_ids) + one.recipe.length
        for one in in_flight
    ]
    return len(rows) >= _CPU_DECODES and sum(rows) >= _CPU_ROWS


def default_budget(backbone: Backbone) -> int:
    if backbone.device.type != "cuda":
        # A block model always keeps a cache, whose size goes with the model's.
        weights = sum(weight.nbytes for weight in backbone.network.parameters())
        return max(_HOST_BUDGET, weights * backbone.info.has_exact_cache)
    return int(_SHARE_OF_FREE * min(free_bytes(device) or 0 for device in backbone.devices))


def footprint(backbone: Backbone, request: Request) -> int:
    """An estimate in bytes of a decode's caches, and of its activations during a full pass."""
    info, recipe = backbone.info, request.recipe
    tokens = len(request.prompt_ids) + recipe.length
    if info.has_exact_cache:
        return _block_footprint(backbone, request)
    per_token = _ACTIVATION_WIDTHS * info.width if info.transparent else 2 * info.vocab_size
    per_token *= 1 + _guesses(request)
    if recipe.cache != "none":
        per_token += 2 * info.depth * info.kv_width
    size = tokens * per_token * backbone.dtype.itemsize
    if any(method.needs.internals for method in recipe.methods):
        # Scores and weights in float32, for heads of the usual size, or a few heads in a small model.
        size += 8 * max(4, info.width // 128) * tokens**2 * (1 + _guesses(request))
    return size * (2 if recipe.guidance else 1)


def _guesses(request: Request) -> int:
    """Guesses that are dropped as the batch fills keep no other decode out of it."""
    return 0 if request.drops_guesses else request.recipe.speculate


def _block_footprint(backbone: Backbone, request: Request) -> int:
    info, recipe = backbone.info, request.recipe
    block = recipe.block_on(info)
    tokens = len(request.prompt_ids) + recipe.length + 2 * block
    fed = min(len(request.prompt_ids), PREFILL_ROWS) + (2 + _guesses(request)) * block
    numbers = tokens * 2 * info.depth * info.kv_width + fed * _ACTIVATION_WIDTHS * info.width
    return numbers * backbone.dtype.itemsize * (2 if recipe.guidance else 1)

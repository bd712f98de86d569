"""Makes a `transformers` masked LM a backbone.

The model keeps its own layers. Where its type is known to allow it, its attention is handed to our `Batch`,
so it gets the same packing, caches and signals as the native transformer. A usual ModernBERT is native too.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from itertools import count
from typing import Any

import torch
from torch import Tensor, nn

from maskfront.backbones.architectures.masked_lm import first_position
from maskfront.backbones.batch import Batch
from maskfront.backbones.description import Description
from maskfront.backbones.kernels.blocked import block_products
from maskfront.backbones.loading.lora import merge_into
from maskfront.backbones.models.modernbert import load_modernbert
from maskfront.errors import UserError

_ATTENTION = "maskfront"


def _attend(
    module: nn.Module, q_1HTE: Tensor, k_1HTE: Tensor, v_1HTE: Tensor, mask: None, **options: Any
) -> tuple[Tensor, None]:
    # transformers gives the window as FlashAttention wants it, one more than the greatest distance.
    window = options["sliding_window"] - 1 if options.get("sliding_window") else None
    kv_T2HE = torch.stack((k_1HTE[0].transpose(0, 1), v_1HTE[0].transpose(0, 1)), 1)
    mixed_THE = options["batch"].attend(next(options["layers"]), q_1HTE[0].transpose(0, 1), kv_T2HE, window)
    return mixed_THE[None], None


class OpaqueMaskedLM(nn.Module):
    """Any masked LM, run as it is on the sequences of one length at a time. Its features are its logits.

    Hooks on its layers tap the residual stream, but only in a batch that asks for it.
    """

    def __init__(self, model: Any, depth: int = 0, width: int = 0) -> None:
        super().__init__()
        self.model, self._depth, self._width = model, depth, width
        self.embedding: nn.Module = model.get_input_embeddings()
        self.head: nn.Module = nn.Identity()

    def forward(self, batch: Batch) -> Tensor:
        logits, first_row = [], 0
        for ids_BQ in batch.rectangles():
            with self._tapping(batch, first_row, *ids_BQ.shape) if batch.is_tapped else nullcontext():
                logits.append(self.model(input_ids=ids_BQ).logits.flatten(0, 1))
            first_row += ids_BQ.numel()
        return torch.cat(logits)

    @contextmanager
    def _tapping(self, batch: Batch, first_row: int, count: int, length: int) -> Iterator[None]:
        layers, taps = self._layers(), 0

        def tap(state: Any) -> None:
            nonlocal taps
            x_BQD = state[0] if isinstance(state, tuple | list) else state
            # Some types pad the sequence to a multiple of their window.
            if not isinstance(x_BQD, Tensor) or x_BQD[:, :length].shape != (count, length, self._width):
                raise self._no_layers()
            x_TD = batch.tap(taps, x_BQD[:, :length].flatten(0, 1).clone(), first_row)
            x_BQD[:, :length] = x_TD.unflatten(0, (count, length))
            taps += 1

        def before(module: nn.Module, inputs: tuple[Any, ...], named: dict[str, Any]) -> None:
            if not taps:  # A shared layer is entered again and again.
                tap(inputs[0] if inputs else named.get("hidden_states"))

        with ExitStack() as hooks:
            hooks.enter_context(layers[0].register_forward_pre_hook(before, with_kwargs=True))
            for layer in layers:
                hooks.enter_context(layer.register_forward_hook(lambda module, inputs, output: tap(output)))
            yield
        if taps != self._depth + 1:
            raise self._no_layers()

    def _layers(self) -> nn.ModuleList:
        """The one list that has a module for each layer, or else a layer that all share, as in ALBERT."""
        lists = [module for module in self.model.modules() if isinstance(module, nn.ModuleList)]
        whole = [one for one in lists if len(one) == self._depth]
        outermost = [
            one for one in whole if not any(one in other.modules() for other in whole if other is not one)
        ]
        found = outermost or [one for one in lists if len(one) == 1][:1]
        if len(found) != 1:
            raise self._no_layers()
        return found[0]

    def _no_layers(self) -> UserError:
        return UserError(
            f"no single stack of layers is found in a masked LM of type '{self.model.config.model_type}', "
            "so its residual stream cannot be read or steered. Leave steering out, or use another model."
        )


class TransparentMaskedLM(OpaqueMaskedLM):
    def __init__(self, model: Any, depth: int, first_position: int) -> None:
        super().__init__(model)
        self._first_position = first_position
        self._batch: Batch | None = None
        self.head = model.get_output_embeddings()
        model.set_submodule(next(n for n, m in model.named_modules() if m is self.head), nn.Identity())
        layers = next(m for m in model.modules() if isinstance(m, nn.ModuleList) and len(m) == depth)
        layers[0].register_forward_pre_hook(self._tap_input)
        for layers_done, layer in enumerate(layers, 1):
            layer.register_forward_hook(partial(self._tap_output, layers_done))
        self.embedding.register_forward_hook(self._edit_embeddings)

    def forward(self, batch: Batch) -> Tensor:
        self._batch = batch
        try:
            positions = batch.positions[None] + self._first_position
            return self.model(batch.ids[None], position_ids=positions, batch=batch, layers=count()).logits[0]
        finally:
            self._batch = None

    def _edit_embeddings(self, module: nn.Module, inputs: Any, x_1TD: Tensor) -> None:
        if self._batch:
            self._batch.edit_embeddings(x_1TD[0])

    def _tap_input(self, module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        self._tap_output(0, module, inputs, inputs[0])

    def _tap_output(self, layers_done: int, module: nn.Module, inputs: Any, x_1TD: Tensor) -> None:
        if self._batch:
            self._batch.tap(layers_done, x_1TD[0])


def load_masked_lm(description: Description, device: torch.device, dtype: torch.dtype) -> nn.Module:
    network = load_modernbert(description.checkpoint, device, dtype) or adapt(description, device, dtype)
    block_products(network)
    return network


def adapt(description: Description, device: torch.device, dtype: torch.dtype) -> OpaqueMaskedLM:
    """The model in the layers of `transformers`, with torch's own products."""
    import transformers  # It takes seconds.

    checkpoint, info = description.checkpoint, description.info
    base = checkpoint.without_adapter()  # Where peft is installed, transformers would load the adapter too.
    base.shards()
    transformers.AttentionInterface.register(_ATTENTION, _attend)
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    try:
        model, report = transformers.AutoModelForMaskedLM.from_pretrained(
            base.folder,
            dtype=dtype,
            trust_remote_code=False,
            use_safetensors=True,
            output_loading_info=True,
            attn_implementation=_ATTENTION if info.transparent else None,
        )
    except Exception as error:  # transformers and safetensors raise many kinds for a bad checkpoint.
        reason = str(error).strip().splitlines()[0]
        raise UserError(f"transformers cannot load '{info.name}' as a masked LM: {reason}") from error
    if missing := report["missing_keys"]:
        raise UserError(
            f"model '{info.name}' lacks the tensor {min(missing)}, which would be left random. "
            "Use a checkpoint that was saved with its masked-LM head."
        )
    if checkpoint.adapter:
        merge_into(model, checkpoint.adapter)
    model.to(device).requires_grad_(False).eval()
    if info.transparent:
        return TransparentMaskedLM(model, info.depth, first_position(checkpoint))
    return OpaqueMaskedLM(model, info.depth, info.width)

"""Merges a LoRA adapter into the base's tensors, one at a time. Shapes: O outputs, I inputs, R the rank."""

from collections import defaultdict
from collections.abc import Collection

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from maskfront.backbones.loading.adapter import ADAPTER_CONFIG, MERGE_IT, Adapter, own_name
from maskfront.errors import UserError

_LINEAR, _EMBEDDING = ("lora_A.weight", "lora_B.weight"), ("lora_embedding_A", "lora_embedding_B")
_MAGNITUDE, _BIAS = "lora_magnitude_vector", "lora_B.bias"


class Lora:
    def __init__(self, adapter: Adapter, names: Collection[str]) -> None:
        """`names` are those of all the base's tensors. A tensor of the adapter that fits none is refused."""
        self._adapter = adapter
        self._keys = {name: self._keys_of(name) & adapter.shapes.keys() for name in names}
        if stray := adapter.shapes.keys() - set().union(*self._keys.values()):
            raise UserError(
                f"{adapter.weights} holds {min(stray)}, which matches no weight that is loaded from its "
                f"base. Check the base that {ADAPTER_CONFIG} names. If it is right: {MERGE_IT}"
            )
        self._tensors = {own_name(key): tensor for key, tensor in load_file(adapter.weights).items()}

    def changes(self, name: str) -> bool:
        return bool(self._keys[name])

    def merged(self, name: str, tensor: Tensor, device: torch.device, tied: Collection[str] = ()) -> Tensor:
        """What the adapter makes of a tensor of the base, computed in float32 on `device`.

        `tied` are other names that the base has for the tensor. Each gets its own update, as in training.
        """
        shared = (_base_layer(other) for other in tied if _base_layer(other) in self._tensors)
        replacement = self._adapter.replacement(name) or next(shared, None)
        tensor = self._tensors[replacement] if replacement else tensor
        if not self._keys[name] - {replacement}:
            return tensor
        module, _, leaf = name.rpartition(".")
        tensor = tensor.to(device, torch.float32, copy=True)
        if leaf == "bias":
            return tensor.add_(self._take(module, _BIAS, tensor, len(tensor)), alpha=self._scale(module))
        if tensor.dim() != 2:
            raise UserError(f"{self._adapter.weights} adapts {module}, which is no matrix. {MERGE_IT}")
        if any(f"{module}.{factor}" in self._tensors for factor in _EMBEDDING):
            self._update(module, tensor.T, _EMBEDDING)
        else:
            self._update(module, tensor, _LINEAR)
        return tensor

    def _update(self, module: str, weight_OI: Tensor, factors: tuple[str, str]) -> None:
        """Add the scaled product of the factors in place. DoRA then sets the length of each row."""
        (outputs, inputs), rank = weight_OI.shape, self._adapter.settings.rank(module)
        down_RI = self._take(module, factors[0], weight_OI, rank, inputs)
        up_OR = self._take(module, factors[1], weight_OI, outputs, rank)
        weight_OI.addmm_(up_OR, down_RI, alpha=self._scale(module))
        if self._adapter.settings.use_dora:
            lengths_O = self._take(module, _MAGNITUDE, weight_OI, outputs)
            weight_OI.mul_((lengths_O / weight_OI.norm(dim=1))[:, None])

    def _take(self, module: str, part: str, like: Tensor, *shape: int) -> Tensor:
        key, path = f"{module}.{part}", self._adapter.weights
        if key not in self._tensors:
            raise UserError(f"{path} lacks the tensor {key}. Save the adapter again.")
        if self._tensors[key].shape != shape:
            raise UserError(
                f"{path}: {key} has shape {self._adapter.shapes[key]}, but its base and the rank imply "
                f"{list(shape)}. Check the base and the ranks that {ADAPTER_CONFIG} gives."
            )
        return self._tensors[key].to(like)

    def _scale(self, module: str) -> float:
        return self._adapter.settings.scale(module)

    def _keys_of(self, name: str) -> set[str]:
        """The names under which the adapter may hold something for this tensor."""
        module, _, leaf = name.rpartition(".")
        of_weight = (*_LINEAR, *_EMBEDDING, *[_MAGNITUDE] * self._adapter.settings.use_dora)
        parts = {"weight": of_weight, "bias": (_BIAS,)}.get(leaf, ())
        return {name, _base_layer(name), *(f"{module}.{part}" for part in parts)}


def merge_into(model: nn.Module, adapter: Adapter) -> None:
    """Merge into a loaded model whose modules have the published names. What it changes is untied."""
    parameters = dict(model.named_parameters(remove_duplicate=False))
    names_of = defaultdict[Tensor, list[str]](list)
    for name, parameter in parameters.items():
        names_of[parameter].append(name)
    lora = Lora(adapter, parameters)
    for name, parameter in parameters.items():
        if any(map(lora.changes, names_of[parameter])):
            tensor = lora.merged(name, parameter.detach(), parameter.device, names_of[parameter])
            if tensor.shape != parameter.shape:
                raise UserError(
                    f"{adapter.weights}: {name} has shape {list(tensor.shape)}, but its base has "
                    f"{list(parameter.shape)}. Check that this is its base. If it is: {MERGE_IT}"
                )
            module, _, leaf = name.rpartition(".")
            setattr(model.get_submodule(module), leaf, nn.Parameter(tensor.to(parameter, copy=True)))


def _base_layer(name: str) -> str:
    """What `peft` calls a tensor of a layer that it has wrapped."""
    module, _, leaf = name.rpartition(".")
    return f"{module}.base_layer.{leaf}"

"""A LoRA adapter as `peft` saves it: its settings and the names of its tensors. `lora` merges it."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pydantic
from safetensors import SafetensorError, safe_open

from maskfront.backbones.loading.files import read_json, sampled_hash
from maskfront.errors import UserError, suggest

ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
MERGE_IT = "Merge the adapter with peft's `merge_and_unload()`, save the model, and give that folder."
_PREFIX = "base_model.model."
_NO_EFFECT = frozenset(
    {
        # Of the training alone, or of layers that no family has.
        *("auto_mapping", "inference_mode", "lora_dropout", "peft_version", "runtime_config", "task_type"),
        *("eva_config", "fan_in_fan_out", "megatron_core", "qalora_group_size"),
        # They chose which tensors the file holds, and all of those are merged.
        *("target_modules", "exclude_modules", "layers_to_transform", "layers_pattern", "modules_to_save"),
        *("bias", "lora_bias", "ensure_weight_tying", "modules_to_tie", "target_modules_to_tie"),
    }
)
_SUPPORTED: dict[str, tuple[Any, ...]] = {
    "peft_type": ("LORA",),
    # The others, such as PiSSA and LoftQ, were trained against base weights that they had changed.
    "init_lora_weights": (True, False, "gaussian", "eva", "orthogonal"),
}
_UNSET: tuple[object, ...] = (False, {}, [])
_NOT_MERGED = frozenset(
    {
        *("alora_invocation_tokens", "layer_replication", "target_parameters", "trainable_token_indices"),
        *("arrow_config", "astra_config", "corda_config", "kasa_config", "loftq_config", "lora_ga_config"),
        *("megatron_config", "monteclora_config", "use_bdlora", "use_qalora", "velora_config"),
    }
)
"""Settings of `peft` that must be unset."""


class LoraSettings(pydantic.BaseModel):
    """The keys of adapter_config.json that are read, with `peft`'s defaults."""

    model_config = pydantic.ConfigDict(defer_build=True)

    base_model_name_or_path: str | None = None
    revision: str | None = None
    r: pydantic.PositiveInt = 8
    lora_alpha: float = 8.0
    use_rslora: bool = False
    use_dora: bool = False
    rank_pattern: dict[re.Pattern[str], pydantic.PositiveInt] = {}
    alpha_pattern: dict[re.Pattern[str], float] = {}

    def rank(self, module: str) -> int:
        return _first_match(self.rank_pattern, module, self.r)

    def scale(self, module: str) -> float:
        rank = self.rank(module)
        return _first_match(self.alpha_pattern, module, self.lora_alpha) / (
            rank**0.5 if self.use_rslora else rank
        )


@dataclass(frozen=True)
class Adapter:
    folder: Path
    settings: LoraSettings

    @property
    def weights(self) -> Path:
        path = self.folder / ADAPTER_WEIGHTS
        if not path.is_file():
            raise UserError(
                f"{self.folder} has {ADAPTER_CONFIG} but no {ADAPTER_WEIGHTS}, the only form of an adapter's "
                f"weights that is read. Save it with `safe_serialization=True`, or remove {ADAPTER_CONFIG}."
            )
        return path

    @cached_property
    def digest(self) -> str:
        """A hash of its weights and of how they are merged. Where its base lies is no part of it."""
        settings = self.settings.model_dump(mode="json", exclude={"base_model_name_or_path", "revision"})
        ordered = {key: list(one.items()) if isinstance(one, dict) else one for key, one in settings.items()}
        return sampled_hash(ordered, [self.weights])

    @cached_property
    def shapes(self) -> dict[str, list[int]]:
        """Of its tensors, by their names within the base model."""
        try:
            with safe_open(self.weights, framework="numpy") as file:
                shapes = {key: file.get_slice(key).get_shape() for key in file.keys()}  # noqa: SIM118
        except SafetensorError as error:
            raise UserError(f"{self.weights} is damaged ({error}). Download it again.") from error
        if not shapes:
            raise UserError(f"{self.weights} holds no tensors. Save the adapter again.")
        return {own_name(key): shape for key, shape in shapes.items()}

    def replacement(self, name: str) -> str | None:
        """The tensor of the adapter that takes the place of this one of the base, if there is one."""
        module, _, leaf = name.rpartition(".")
        return next((key for key in (name, f"{module}.base_layer.{leaf}") if key in self.shapes), None)

    def changes(self, name: str) -> bool:
        """Whether it replaces this weight of the base, or adds to it."""
        factors = name.removesuffix(".weight") + ".lora_"
        return bool(self.replacement(name)) or any(key.startswith(factors) for key in self.shapes)


def own_name(key: str) -> str:
    """A key of the adapter's file, without the wrappers that `peft` puts around the model."""
    return key.removeprefix(_PREFIX)


def read_adapter(folder: Path) -> Adapter:
    """Read adapter_config.json. A setting that is not computed here is refused by name."""
    path = folder / ADAPTER_CONFIG
    config = {key: value for key, value in read_json(path).items() if value is not None}
    unread = config.keys() - _NO_EFFECT - LoraSettings.model_fields.keys()
    for key in sorted(unread, key=lambda key: (key != "peft_type", key)):
        if config[key] not in _SUPPORTED.get(key, _UNSET):
            raise UserError(f"{path} sets {key} to {config[key]!r:.60}{_advice(key, config[key])}")
    try:
        return Adapter(folder, LoraSettings.model_validate(config))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"{path}, {first['loc'][0]}: {first['msg']}. Restore the saved file.") from None


def _advice(key: str, value: Any) -> str:
    """The end of the sentence that refuses a setting, and the mend."""
    for supported in _SUPPORTED.get(key, ()):
        if str(value).lower() == str(supported).lower():
            return f". Write it as {json.dumps(supported)}."
    if key in _SUPPORTED or key in _NOT_MERGED:
        return f", which maskfront does not merge. {MERGE_IT}"
    hint = suggest(key, {*LoraSettings.model_fields, *_SUPPORTED, *_NO_EFFECT})
    mend = "Remove it if it does not change what the adapter computes."
    return ", but that key is unknown. " + (f"{hint} {mend}" if hint.startswith("Did") else mend)


def _first_match(values: dict[re.Pattern[str], Any], module: str, default: Any) -> Any:
    """As in `peft`, a pattern must match the end of the module's name, from after a dot."""
    matches = (value for key, value in values.items() if re.fullmatch(rf"(.*\.)?({key.pattern})", module))
    return next(matches, default)

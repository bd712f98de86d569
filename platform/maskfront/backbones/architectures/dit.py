"""MDLM and SEDD, which share a transformer that is conditioned on the noise level."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from maskfront.backbones.description import Description
from maskfront.backbones.info import BackboneInfo
from maskfront.backbones.loading.checkpoint import Checkpoint, locate
from maskfront.backbones.loading.config import Config, check_switches, flag, size
from maskfront.backbones.registry import Architecture
from maskfront.backbones.tokenizer import Tokenizer, load_tokenizer
from maskfront.errors import UserError

if TYPE_CHECKING:
    import torch

_GPT2, _GPT2_TOKENS = "openai-community/gpt2", 50257
_NAMES = {
    "embedding.weight": "vocab_embed.embedding",
    "frequencies": "rotary_emb.inv_freq",
    "sigma_map.": "sigma_map.mlp.",
    "modulation.": "output_layer.adaLN_modulation.",
    "norm.": "output_layer.norm_final.",
    "head.": "output_layer.linear.",
}


@dataclass(frozen=True)
class DitShape:
    vocab_size: int
    """With the mask, which is the last token."""
    width: int
    depth: int
    heads: int
    condition_width: int
    max_length: int
    timed: bool


@dataclass(frozen=True)
class DitArchitecture(Architecture):
    family: str
    config_keys: Mapping[str, str]
    """For each size of `DitShape`, its config key. Dots reach into nested objects."""
    required: Config
    tensor_prefix: str = ""
    scores: bool = False
    """It gives scores, which always depend on the time, and its config does not count the mask."""
    prompts_open_with_eos: bool = False

    def check(self, checkpoint: Checkpoint) -> None:
        self.shape(checkpoint.config, checkpoint.name)

    def shape(self, config: Config, model: str) -> DitShape:
        flat = dict(config)
        for key, inner in config.items():
            if isinstance(inner, Mapping):
                flat |= {f"{key}.{name}": value for name, value in inner.items()}
        check_switches(flat, self.required, self.family, model)
        sizes = {field: size(flat, (key,), model) for field, key in self.config_keys.items()}
        sizes["vocab_size"] += self.scores
        return DitShape(**sizes, timed=self.scores or flag(config, "time_conditioning", model))

    def tensor_name(self, parameter: str) -> str:
        ours = next((start for start in _NAMES if parameter.startswith(start)), "")
        return self.tensor_prefix + _NAMES.get(ours, "") + parameter.removeprefix(ours)

    def describe(self, checkpoint: Checkpoint) -> Description:
        shape = self.shape(checkpoint.config, checkpoint.name)
        mask_id = shape.vocab_size - 1
        tokenizer = load_tokenizer(checkpoint) or (
            _gpt2_tokenizer(checkpoint) if mask_id == _GPT2_TOKENS else None
        )
        named_end = tokenizer.token_id(tokenizer.role_token("eos")) if tokenizer else None
        end_ids = (mask_id - 1 if named_end is None else named_end,)
        info = BackboneInfo(
            name=checkpoint.name,
            family=self.family,
            identity=checkpoint.identity,
            vocab_size=shape.vocab_size,
            width=shape.width,
            kv_width=shape.width,
            depth=shape.depth,
            max_length=shape.max_length,
            mask_id=mask_id,
            end_ids=end_ids,
            opening=end_ids * self.prompts_open_with_eos,
            timed=shape.timed,
            scores=self.scores,
            predicts_mask=False,
        )
        return Description(checkpoint, info, tokenizer, has_chat_models=False)

    def load(
        self, description: Description, devices: Sequence["torch.device"], dtype: "torch.dtype"
    ) -> "torch.nn.Module":
        from maskfront.backbones.loading.weights import load_network
        from maskfront.backbones.models.dit import Dit

        checkpoint = description.checkpoint
        shape = self.shape(checkpoint.config, checkpoint.name)
        return load_network(checkpoint, lambda: Dit(shape), self.tensor_name, devices, dtype)


def _gpt2_tokenizer(checkpoint: Checkpoint) -> Tokenizer | None:
    try:
        return load_tokenizer(locate(_GPT2))
    except UserError as error:
        raise UserError(
            f"model '{checkpoint.name}' uses the tokenizer of {_GPT2}. Put its tokenizer.json in "
            f"{checkpoint.folder}, or fix this: {error}"
        ) from error


MDLM = DitArchitecture(
    family="mdlm",
    config_keys={
        "vocab_size": "vocab_size",
        "width": "hidden_dim",
        "depth": "n_blocks",
        "heads": "n_heads",
        "condition_width": "cond_dim",
        "max_length": "model_length",
    },
    required={},
    tensor_prefix="backbone.",
    prompts_open_with_eos=True,
)

SEDD = DitArchitecture(
    family="sedd",
    config_keys={
        "vocab_size": "tokens",
        "width": "model.hidden_size",
        "depth": "model.n_blocks",
        "heads": "model.n_heads",
        "condition_width": "model.cond_dim",
        "max_length": "model.length",
    },
    required={"graph.type": "absorb", "noise.type": "loglinear", "model.scale_by_sigma": True},
    scores=True,
)

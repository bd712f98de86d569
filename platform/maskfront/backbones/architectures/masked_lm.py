"""Any masked language model of `transformers`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from maskfront.backbones.description import Description
from maskfront.backbones.info import BackboneInfo
from maskfront.backbones.loading.checkpoint import Checkpoint
from maskfront.backbones.loading.config import distinct, size, token_ids
from maskfront.backbones.registry import Architecture
from maskfront.backbones.tokenizer import load_tokenizer
from maskfront.errors import UserError

if TYPE_CHECKING:
    import torch

TRANSPARENT_MASKED_LMS = frozenset({"bert", "distilbert", "modernbert", "roberta", "xlm-roberta"})
"""Model types whose attention we are tested to replace. Other masked LMs run one plain pass at a time."""


class MaskedLmArchitecture(Architecture):
    family = "masked_lm"

    def describe(self, checkpoint: Checkpoint) -> Description:
        config, name = checkpoint.config, checkpoint.name
        tokenizer = load_tokenizer(checkpoint)
        vocab_size = size(config, ("vocab_size",), name)
        spelt = (
            map(tokenizer.token_id, (tokenizer.role_token("mask"), "[MASK]", "<mask>")) if tokenizer else ()
        )
        mask_ids = distinct(*spelt) or token_ids(config, "mask_token_id", name, vocab_size)
        if not mask_ids:
            raise UserError(
                f"the masked LM '{name}' has no tokenizer.json with a mask token. Add one to its folder."
            )
        opening, closing = tokenizer.framing() if tokenizer else ((), ())
        ends = (
            [tokenizer.token_id(tokenizer.role_token(role)) for role in ("eos", "pad")] if tokenizer else []
        )
        width = size(config, ("hidden_size", "dim", "d_model", "emb_dim"), name)
        positions = size({"max_position_embeddings": 512, **config}, ("max_position_embeddings",), name)
        info = BackboneInfo(
            name=name,
            family=self.family,
            identity=checkpoint.identity,
            vocab_size=vocab_size,
            width=width,
            kv_width=width,
            depth=size(config, ("num_hidden_layers", "n_layers"), name),
            max_length=positions - first_position(checkpoint),
            mask_id=mask_ids[0],
            end_ids=distinct(*closing, *ends),
            opening=opening,
            closing=closing,
            transparent=checkpoint.model_type in TRANSPARENT_MASKED_LMS,
        )
        return Description(checkpoint, info, tokenizer, usual_length=32)

    def load(
        self, description: Description, devices: Sequence["torch.device"], dtype: "torch.dtype"
    ) -> "torch.nn.Module":
        if len(devices) > 1:
            raise UserError(
                f"model '{description.info.name}' is a masked LM, which is not spread over devices. "
                "Give it one device, or one GPU for each worker."
            )
        from maskfront.backbones.models.masked_lm import load_masked_lm

        return load_masked_lm(description, devices[0], dtype)


def first_position(checkpoint: Checkpoint) -> int:
    """RoBERTa and its descendants number positions from one past their padding id."""
    config = checkpoint.config
    return config.get("pad_token_id", 1) + 1 if "roberta" in str(config.get("model_type")) else 0


MASKED_LM = MaskedLmArchitecture()

"""The tokenizer and the config of `tiny`, as the files of a LLaDA checkpoint."""

import json
import string
from pathlib import Path
from typing import Any

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers

from maskfront.backbones.architectures.table import LLADA
from maskfront_workloads.tiny.puzzles import LETTERS, PUZZLES

_WORDS = [*PUZZLES, "to"]
_SPECIAL = ["<|endoftext|>", "<|mdm_mask|>", "<|startoftext|>", "<|answer|>"]
_TOKENS = [*_SPECIAL, *_WORDS, *LETTERS, *string.digits, *"+-*"]
EOS, MASK, BOS, ANSWER = range(len(_SPECIAL))
FIRST_SYMBOL = len(_SPECIAL) + len(_WORDS)

CONFIG: dict[str, Any] = {
    **LLADA.required,
    "model_type": "llada",
    "d_model": 96,
    "n_layers": 4,
    "n_heads": 4,
    "n_kv_heads": 4,
    "mlp_hidden_size": 256,
    "vocab_size": len(_TOKENS),
    "rope_theta": 200.0,
    "rms_norm_eps": 1e-5,
    "max_sequence_length": 128,
    "mask_token_id": MASK,
    "eos_token_id": EOS,
    "pad_token_id": EOS,
}


def build_tokenizer() -> Tokenizer:
    """A token per puzzle word and per symbol. Spaces are dropped, and anything else is an error."""
    tokenizer = Tokenizer(models.WordLevel({token: id_ for id_, token in enumerate(_TOKENS)}))
    one_token = pre_tokenizers.Split(Regex("|".join([*_WORDS, "."])), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), one_token])
    tokenizer.decoder = decoders.Fuse()
    tokenizer.add_special_tokens(_SPECIAL)
    return tokenizer


def write_vocabulary(folder: Path) -> None:
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": _TOKENS[BOS],
        "eos_token": _TOKENS[EOS],
        "chat_template": "{{ bos_token }}{{ messages[-1]['content'] }}" + _TOKENS[ANSWER],
    }
    build_tokenizer().save(str(folder / "tokenizer.json"))
    files = {"config": CONFIG, "tokenizer_config": settings, "generation_config": {"max_new_tokens": 16}}
    for name, contents in files.items():
        (folder / f"{name}.json").write_text(json.dumps(contents, indent=2) + "\n", encoding="utf-8")

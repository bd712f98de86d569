"""The tokenizer and the config of `tiny`, as the files of a LLaDA checkpoint."""

import string
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from maskfront.backbones.architectures.table import LLADA
from maskfront_workloads.tiny.files import symbol_tokenizer, write_files
from maskfront_workloads.tiny.puzzles import LETTERS, PUZZLES

_WORDS = [*PUZZLES, "to"]
_SPECIAL = ["<|endoftext|>", "<|mdm_mask|>", "<|startoftext|>", "<|answer|>"]
_SYMBOLS = [*LETTERS, *string.digits, *"+-*"]
_TOKENS = [*_SPECIAL, *_WORDS, *_SYMBOLS]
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
    return symbol_tokenizer(_SPECIAL, _WORDS, _SYMBOLS)


def write_vocabulary(folder: Path) -> None:
    settings = {
        "bos_token": _TOKENS[BOS],
        "eos_token": _TOKENS[EOS],
        "chat_template": "{{ bos_token }}{{ messages[-1]['content'] }}" + _TOKENS[ANSWER],
    }
    write_files(folder, CONFIG, build_tokenizer(), settings, length=16)

"""The tokenizer and the config of `tiny-block`, as the files of an SDAR checkpoint."""

from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from maskfront.backbones.architectures.table import SDAR
from maskfront_workloads.tiny.files import symbol_tokenizer, write_files
from maskfront_workloads.tiny_block import chains

_SPECIAL = ["<|endoftext|>", "<|MASK|>", "<|user|>", "<|assistant|>"]
# No chain has an "a", but loading encodes one to find the tokens that a tokenizer puts around a text.
_SYMBOLS = [*chains.SYMBOLS, "a"]
EOS, MASK, USER, ASSISTANT = range(len(_SPECIAL))
_CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "{% if message['role'] == 'user' %}<|user|>{{ message['content'] }}<|assistant|>"
    "{% elif message['role'] == 'assistant' %}{{ message['content'] }}{{ eos_token }}"
    "{% endif %}{% endfor %}"
)

CONFIG: dict[str, Any] = {
    **{switch: value for switch, value in SDAR.required.items() if value is not None},
    "model_type": "sdar",
    "hidden_size": 96,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "head_dim": 24,
    "intermediate_size": 256,
    "vocab_size": len(_SPECIAL) + len(_SYMBOLS),
    "rope_theta": 200.0,
    "rms_norm_eps": 1e-6,
    "max_position_embeddings": 320,
    "tie_word_embeddings": False,
    "block_size": 4,
    "mask_token_id": MASK,
    "eos_token_id": EOS,
    "pad_token_id": EOS,
}


def build_tokenizer() -> Tokenizer:
    return symbol_tokenizer(_SPECIAL, [], _SYMBOLS)


def write_vocabulary(folder: Path) -> None:
    settings = {"eos_token": _SPECIAL[EOS], "mask_token": _SPECIAL[MASK], "chat_template": _CHAT_TEMPLATE}
    write_files(folder, CONFIG, build_tokenizer(), settings, chains.CANVAS)

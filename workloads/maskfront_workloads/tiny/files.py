"""The tokenizer and the JSON files of a tiny model's checkpoint."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers


def symbol_tokenizer(special: Sequence[str], words: Sequence[str], symbols: Sequence[str]) -> Tokenizer:
    """A token for each of these, numbered in order. Spaces are dropped, and anything else is an error."""
    tokens = [*special, *words, *symbols]
    tokenizer = Tokenizer(models.WordLevel({token: id_ for id_, token in enumerate(tokens)}))
    one_token = pre_tokenizers.Split(Regex("|".join([*words, "."])), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), one_token])
    tokenizer.decoder = decoders.Fuse()
    tokenizer.add_special_tokens(list(special))
    return tokenizer


def write_files(
    folder: Path, config: Mapping[str, Any], tokenizer: Tokenizer, settings: Mapping[str, str], length: int
) -> None:
    """Write all but the weights. `settings` are the tokenizer's, and `length` is the default canvas."""
    tokenizer.save(str(folder / "tokenizer.json"))
    files = {
        "config": config,
        "tokenizer_config": {"tokenizer_class": "PreTrainedTokenizerFast", **settings},
        "generation_config": {"max_new_tokens": length},
    }
    for name, contents in files.items():
        (folder / f"{name}.json").write_text(json.dumps(contents, indent=2) + "\n", encoding="utf-8")

"""Checkpoints that tests may change."""

import json
import shutil

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from maskfront.backbones.feed import Feed, block_horizons


def copied(source, folder, /, without=(), **changes):
    """A writable copy, whose config.json has these changes and lacks the keys in `without`."""
    folder.mkdir(parents=True)
    for path in source.iterdir():
        if path.is_file():
            shutil.copyfile(path, folder / path.name)
    if changes or without:
        edit_json(folder / "config.json", without, **changes)
    return folder


def edit_json(path, without=(), /, **changes):
    contents = (json.loads(path.read_text()) if path.exists() else {}) | changes
    path.write_text(json.dumps({key: value for key, value in contents.items() if key not in without}))


def tokenizer_with(special, size=160):
    """One token for each printable ASCII character, as far as the ids of `special` leave room."""
    characters = iter([*map(chr, range(33, 127)), "Ġ", "Ċ"])
    at = {id_: token for token, id_ in special.items()}
    tokens = [at.get(id_) or next(characters, f"unused{id_}") for id_ in range(size)]
    tokenizer = Tokenizer(models.BPE({token: id_ for id_, token in enumerate(tokens)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
    tokenizer.add_special_tokens(list(special))
    return tokenizer


def logits_of(backbone, ids):
    """Of one pass, which is causal for the models that have such a pass."""
    horizons = block_horizons(len(ids), 1) if backbone.info.has_exact_cache else None
    (out,) = backbone.run([Feed(np.array(ids), np.arange(len(ids)), horizons=horizons)])
    return backbone.logits(out.features).cpu()

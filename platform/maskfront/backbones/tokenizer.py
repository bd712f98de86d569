"""Text to ids and back, from a checkpoint's data files alone. No code of the checkpoint runs."""

import copy
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers

from maskfront.backbones.chat_template import ChatTemplate
from maskfront.backbones.chat_template import Messages as Messages
from maskfront.backbones.loading.checkpoint import Checkpoint
from maskfront.errors import UserError

Prompt = str | Messages

# A Unicode non-character. It breaks up special tokens in users' text while the chat template is applied.
_BREAK = "\ufdd0"
_LOOKS_SPECIAL = re.compile(r"<[|\uff5c][^\s<>]+>")
_QWEN2_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


class Tokenizer:
    """A special token typed in a prompt stays text: only the chat template can produce its id."""

    def __init__(self, backend: tokenizers.Tokenizer, settings: Mapping[str, Any]) -> None:
        backend.no_padding()
        backend.no_truncation()
        backend.encode_special_tokens = False
        self._backend = backend
        self._settings = settings
        added = backend.get_added_tokens_decoder()
        self._special = {token.content: id_ for id_, token in added.items() if token.special}
        self._special_ids = frozenset(self._special.values())
        longest_first = sorted(self._special, key=len, reverse=True)
        self._special_pattern = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")

    @property
    def has_chat_format(self) -> bool:
        return bool(self._settings.get("chat_template"))

    def token_id(self, token: str | None) -> int | None:
        return self._backend.token_to_id(token) if token else None

    def role_token(self, role: str) -> str | None:
        """The token that the settings name for a role such as `mask`, `bos` or `eos`."""
        return self._named_tokens.get(f"{role}_token")

    def framing(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The ids that the tokenizer itself would put before and after a text."""
        encoding = self._backend.encode("a")
        inside = [i for i, special in enumerate(encoding.special_tokens_mask) if not special]
        return tuple(encoding.ids[: inside[0]]), tuple(encoding.ids[inside[-1] + 1 :])

    def encode(self, text: str) -> list[int]:
        ids = _encoded(self._backend, text)
        if self._special_ids.isdisjoint(ids):
            return ids
        return [piece for id_ in _encoded(self._literal_backend, text) for piece in self._spelt_out(id_)]

    def encode_chat(self, messages: Messages) -> list[int]:
        """The ids that `transformers` gives, unless the messages spell a special token."""

        def as_text(content: str) -> str:
            return self._special_pattern.sub(lambda token: _BREAK.join(token[0]), content)

        rendered = self._template.render(
            [{key: as_text(value) for key, value in message.items()} for message in messages]
        )
        pieces = self._special_pattern.split(rendered)
        if _BREAK not in rendered:
            with suppress(UserError):  # Piece by piece, the error quotes the text without the markers.
                ids = _encoded(self._backend, rendered)
                # A normaliser can make a special token of other text, such as its spelling in lower case.
                if sum(id_ in self._special_ids for id_ in ids) == len(pieces) // 2:
                    return ids
        ids = []
        for piece in filter(None, pieces):
            ids += (
                [self._special[piece]] if piece in self._special else self.encode(piece.replace(_BREAK, ""))
            )
        return ids

    def missing_chat_tokens(self) -> list[str]:
        """Markers such as `<|eot_id|>` that the template writes around a prompt, but are no tokens."""
        try:
            rendered = self._template.render([{"role": "user", "content": ""}])
        except UserError:  # It may want other messages. A real prompt will show what it says.
            return []
        return [token for token in _LOOKS_SPECIAL.findall(rendered) if self.token_id(token) is None]

    def warm_up(self) -> None:
        """Build now what the first prompts would wait for."""
        _ = self._literal_backend, self.has_chat_format and self._template

    def decode(self, ids: Sequence[int], *, keep_special: bool = False) -> str:
        return self._backend.decode(list(ids), skip_special_tokens=not keep_special)

    def _spelt_out(self, id_: int) -> list[int]:
        """A Unigram model, as in XLM-R, has its special tokens among its pieces, and finds them in text."""
        if (token := self._typed.get(id_)) is None:
            return [id_]
        return [piece.id for character in token for piece in self._backend.model.tokenize(character)]

    @cached_property
    def _typed(self) -> dict[int, str]:
        """The special tokens that text can only reach by spelling them, unlike the one for unknown text."""
        return {id_: token for token, id_ in self._special.items() if "unk" not in token.lower()}

    @cached_property
    def _literal_backend(self) -> tokenizers.Tokenizer:
        """A copy that reads special tokens as text. Few prompts need it."""
        backend = copy.deepcopy(self._backend)
        backend.encode_special_tokens = True
        return backend

    @cached_property
    def _named_tokens(self) -> dict[str, str]:
        """By keys such as `bos_token`. A model may name tokens of its own under `extra_special_tokens`."""
        extra = self._settings.get("extra_special_tokens")
        named = {key: value for key, value in self._settings.items() if key.endswith("_token")}
        named |= extra if isinstance(extra, dict) else {}
        spelt = {key: one.get("content") if isinstance(one, dict) else one for key, one in named.items()}
        return {key: token for key, token in spelt.items() if isinstance(token, str)}

    @cached_property
    def _template(self) -> ChatTemplate:
        return ChatTemplate(self._settings["chat_template"], self._named_tokens)


def _encoded(backend: tokenizers.Tokenizer, text: str) -> list[int]:
    try:
        return backend.encode(text, add_special_tokens=False).ids
    except Exception as error:  # tokenizers raises a bare Exception, or TypeError for a lone surrogate.
        raise UserError(
            f"the model's tokenizer cannot read {text[:60]!r}: it has characters outside the vocabulary."
        ) from error


def load_tokenizer(checkpoint: Checkpoint, *, qwen2: bool = False) -> Tokenizer | None:
    """The checkpoint's tokenizer, or None if it ships none. `qwen2` says how to read a bare vocabulary."""
    settings = checkpoint.read_json("tokenizer_config.json")
    if "added_tokens_decoder" not in settings:  # As in transformers. LLaDA-8B-Base's map is not valid JSON.
        settings |= checkpoint.read_json("special_tokens_map.json")
    template, whole, bare = map(checkpoint.path, ("chat_template.jinja", "tokenizer.json", "vocab.json"))
    try:
        if template.is_file():
            settings["chat_template"] = template.read_text(encoding="utf-8")
        if whole.is_file():
            return Tokenizer(tokenizers.Tokenizer.from_file(str(whole)), settings)
        if qwen2 and bare.is_file():
            return Tokenizer(_qwen2_backend(checkpoint, settings), settings)
    except Exception as error:
        raise UserError(
            f"cannot read the tokenizer in {whole.parent}: {error}. Download it again."
        ) from error
    return None


def _qwen2_backend(checkpoint: Checkpoint, settings: Mapping[str, Any]) -> tokenizers.Tokenizer:
    """Dream names a custom class and ships no tokenizer.json, but its files are Qwen2's byte-level BPE."""
    files = (str(checkpoint.path(name)) for name in ("vocab.json", "merges.txt"))
    backend = tokenizers.Tokenizer(models.BPE.from_file(*files))
    backend.normalizer = normalizers.NFC()
    backend.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(tokenizers.Regex(_QWEN2_WORDS), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    backend.decoder = decoders.ByteLevel()
    added = {id_: {"content": token} for token, id_ in checkpoint.read_json("added_tokens.json").items()}
    added |= {int(id_): token for id_, token in settings.get("added_tokens_decoder", {}).items()}
    for id_, token in sorted(added.items()):
        content, special = token["content"], token.get("special", True)
        backend.add_tokens([tokenizers.AddedToken(content, special=special, normalized=False)])
        if backend.token_to_id(content) != id_:
            raise ValueError(f"the added token {content} does not follow the vocabulary at id {id_}")
    return backend

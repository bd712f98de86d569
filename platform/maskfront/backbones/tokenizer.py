"""Text to ids and back, from a checkpoint's data files alone. No code of the checkpoint runs."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import jinja2.sandbox
import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers

from maskfront.backbones.loading.checkpoint import Checkpoint
from maskfront.errors import UserError

Messages = Sequence[Mapping[str, str]]
Prompt = str | Messages

# A Unicode non-character. It breaks up special tokens in users' text while the chat template is applied.
_BREAK = "\ufdd0"
_QWEN2_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


class Tokenizer:
    """A special token typed in a prompt stays text: only the chat template can produce its id."""

    def __init__(self, backend: tokenizers.Tokenizer, settings: Mapping[str, Any]) -> None:
        backend.no_padding()
        backend.no_truncation()
        backend.encode_special_tokens = True
        self._backend = backend
        self._settings = settings
        added = backend.get_added_tokens_decoder()
        self._special = {token.content: id_ for id_, token in added.items() if token.special}
        longest_first = sorted(self._special, key=len, reverse=True)
        self._special_pattern = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")

    @property
    def has_chat_format(self) -> bool:
        return bool(self._settings.get("chat_template"))

    def token_id(self, token: str | None) -> int | None:
        return self._backend.token_to_id(token) if token else None

    def role_token(self, role: str) -> str | None:
        """The token that the settings name for a role such as `mask`, `bos` or `eos`."""
        token = self._settings.get(f"{role}_token")
        return token["content"] if isinstance(token, dict) else token

    def framing(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The ids that the tokenizer itself would put before and after a text."""
        encoding = self._backend.encode("a")
        inside = [i for i, special in enumerate(encoding.special_tokens_mask) if not special]
        return tuple(encoding.ids[: inside[0]]), tuple(encoding.ids[inside[-1] + 1 :])

    def encode(self, text: str) -> list[int]:
        try:
            ids = self._backend.encode(text, add_special_tokens=False).ids
        except Exception as error:  # tokenizers raises a bare Exception, or TypeError for a lone surrogate.
            raise UserError(
                f"the model's tokenizer cannot read {text[:60]!r}: it has characters outside the vocabulary."
            ) from error
        return [piece for id_ in ids for piece in self._spelt_out(id_)]

    def encode_chat(self, messages: Messages) -> list[int]:
        def as_text(content: str) -> str:
            return self._special_pattern.sub(lambda token: _BREAK.join(token[0]), content)

        try:
            rendered = self._template.render(
                messages=[{key: as_text(value) for key, value in message.items()} for message in messages],
                add_generation_prompt=True,
                **{f"{role}_token": self.role_token(role) or "" for role in ("bos", "eos", "pad")},
            )
        except jinja2.TemplateError as error:
            raise UserError(f"the model's chat template refused the prompt: {error}") from error
        ids: list[int] = []
        for piece in filter(None, self._special_pattern.split(rendered)):
            ids += (
                [self._special[piece]] if piece in self._special else self.encode(piece.replace(_BREAK, ""))
            )
        return ids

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
    def _template(self) -> jinja2.Template:
        def raise_exception(message: str) -> None:
            raise jinja2.TemplateError(message)

        sandbox = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        return sandbox.from_string(self._settings["chat_template"], {"raise_exception": raise_exception})


def load_tokenizer(checkpoint: Checkpoint, *, qwen2: bool = False) -> Tokenizer | None:
    """The checkpoint's tokenizer, or None if it ships none. `qwen2` says how to read a bare vocabulary."""
    folder = checkpoint.folder
    settings = checkpoint.read_json("special_tokens_map.json") | checkpoint.read_json("tokenizer_config.json")
    if (folder / "chat_template.jinja").is_file():
        settings["chat_template"] = (folder / "chat_template.jinja").read_text(encoding="utf-8")
    try:
        if (folder / "tokenizer.json").is_file():
            return Tokenizer(tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")), settings)
        if qwen2 and (folder / "vocab.json").is_file():
            return Tokenizer(_qwen2_backend(checkpoint, settings), settings)
    except Exception as error:
        raise UserError(f"cannot read the tokenizer in {folder}: {error}. Download it again.") from error
    return None


def _qwen2_backend(checkpoint: Checkpoint, settings: Mapping[str, Any]) -> tokenizers.Tokenizer:
    """Dream names a custom class and ships no tokenizer.json, but its files are Qwen2's byte-level BPE."""
    folder = checkpoint.folder
    backend = tokenizers.Tokenizer(
        models.BPE.from_file(str(folder / "vocab.json"), str(folder / "merges.txt"))
    )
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

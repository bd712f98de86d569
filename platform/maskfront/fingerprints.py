"""Short hashes that name things across runs and machines. Stored sweeps depend on their values."""

import hashlib
import json
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


def item_id(prompt: str | Sequence[Mapping[str, str]], prefill: str = "") -> str:
    """A hash of what the model is asked. It also seeds the item's samples, in a sweep and in the server."""
    texts = [prompt] if isinstance(prompt, str) else [message["content"] for message in prompt]
    return fingerprint([_folded(text) for text in texts], prefill)


def _folded(text: str) -> str:
    """Without the differences that an editor makes: spacing, the form of accents, and curly quotes."""
    straight = text.translate(str.maketrans("\u2018\u2019\u201c\u201d", "''\"\""))
    return " ".join(unicodedata.normalize("NFC", straight).split())

"""Reads a text file however the user's editor or spreadsheet encoded it."""

import math
import re
import warnings
from io import BufferedIOBase
from pathlib import Path

import charset_normalizer

from maskfront.errors import UserError

_UNMARKED = ["utf_16_le", "utf_16_be"]
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252", *_UNMARKED]
"""In order of preference."""
_OPENING_FENCE = re.compile(r"\s*```\w*[ \t]*\n")


def read_bytes(path: Path, *, max_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = None if path.stat().st_size > max_bytes else read_at_most(file, max_bytes)
    except (OSError, ValueError) as error:
        raise UserError(
            f"cannot read {path}: {getattr(error, 'strerror', error)}. Check the path."
        ) from error
    if data is None:
        raise UserError(f"{path} is larger than the limit of {max_bytes >> 20} MiB. Use a smaller file.")
    return data


def read_at_most(stream: BufferedIOBase, max_bytes: int) -> bytes | None:
    """Read a stream of unknown size, such as a pipe or an archive. Returns None if it is too long."""
    chunks, size = [], 0
    while chunk := stream.read(1 << 16):
        chunks.append(chunk)
        size += len(chunk)
        if size > max_bytes:
            return None
    return b"".join(chunks)


def read_text(path: Path, *, max_bytes: int) -> str:
    return decode_text(read_bytes(path, max_bytes=max_bytes), str(path))


def decode_text(data: bytes, origin: str) -> str:
    """Decode UTF-8, UTF-16, UTF-32 or, with a warning, Windows-1252. Line ends become `\\n`."""
    # No threshold, since code and formulas look like noise to the library.
    found = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    matches = [one for group in found for one in (group, *group.submatch) if _is_plausible(one)]
    match = min(matches, key=_preference, default=None)
    if match is None:
        raise UserError(f"{origin}: the text's encoding is unknown. Save the file as UTF-8.")
    text = str(match)
    # Files that were joined end to end have a byte-order mark at each seam.
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n").lstrip("\ufeff")
    if "\0" in text:
        line = _line_at(text, text.index("\0"))
        raise UserError(
            f"{origin}, line {line}: a NUL byte, which is not text. Remove it, or save the file as UTF-8."
        )
    sample = re.search(r".{0,12}[^\0-\x7f].{0,12}", text) if match.encoding == "cp1252" else None
    if sample:
        warnings.warn(
            f"{origin}, line {_line_at(text, sample.start())}: not UTF-8, so the file is read as "
            f"Windows-1252. If {sample[0]!r} looks wrong, save it as UTF-8.",
            stacklevel=2,
        )
    return text


def without_fence(text: str) -> str:
    """Strip the Markdown fence around text pasted from a chat or a web page. Line numbers are kept."""
    opening, fenced = _OPENING_FENCE.match(text), text.rstrip()
    if opening and fenced.endswith("\n```"):
        return "\n" * opening[0].count("\n") + fenced[opening.end() : -3]
    return text


def _is_plausible(match: charset_normalizer.CharsetMatch) -> bool:
    """Whether a match may be right. Most bytes decode as unmarked UTF-16, so that must yield some ASCII."""
    return match.encoding not in _UNMARKED or bool(re.search(r"\n|[ -~]{2}", str(match)))


def _preference(match: charset_normalizer.CharsetMatch) -> tuple[bool, int]:
    """Rank a match by its encoding. The library's `best()` takes some valid UTF-8 for Windows-1252."""
    return "\0" in str(match), _ENCODINGS.index(match.encoding)


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1

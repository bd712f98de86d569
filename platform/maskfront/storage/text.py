"""Reads a text file however the user's editor or spreadsheet encoded it."""

import codecs
import re
import warnings
from io import BufferedIOBase
from pathlib import Path

from maskfront.errors import UserError

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
# Western languages put an accented letter or two among plain ones. Other scripts have whole words of them.
_OTHER_SCRIPT = re.compile(rb"(?=[\xc0-\xff])[\x80-\xff]{4}")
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
    """All of a stream of unknown size, such as a pipe or an archive, or None once it proves too long."""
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
    """UTF-8, UTF-16 or UTF-32; failing those, Windows-1252 with a warning. Line ends become `\\n`."""
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), None)
    if encoding is None and data[:64].count(0) > len(data[:64]) // 4:
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding or "utf-8", errors="replace")
        place = f"{origin}, line {_line_at(before, len(before))}"
        if encoding or not _is_western(data):
            raise UserError(f"{place}: the text's encoding is unknown. Save the file as UTF-8.") from None
        text = data.decode("cp1252")
        sample = text[max(0, error.start - 12) : error.start + 12]
        warnings.warn(
            f"{place}: not UTF-8, so the file is read as Windows-1252. "
            f"If {sample!r} looks wrong, save it as UTF-8.",
            stacklevel=2,
        )
    # Files that were joined end to end have a byte-order mark at each seam.
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n").lstrip("\ufeff")
    if (nul := text.find("\0")) >= 0:
        raise UserError(
            f"{origin}, line {_line_at(text, nul)}: a NUL byte, which is not text. "
            "Remove it, or save the file as UTF-8 text."
        )
    return text


def without_fence(text: str) -> str:
    """A file pasted from a chat or a web page may still stand in a Markdown fence. Line numbers are kept."""
    opening = _OPENING_FENCE.match(text)
    if opening and (fenced := text.rstrip()).endswith("\n```"):
        return "\n" * opening[0].count("\n") + fenced[opening.end() : -3]
    return text


def _is_western(data: bytes) -> bool:
    partly_utf8 = not data.decode("utf-8", errors="ignore").isascii()
    return not (partly_utf8 or _OTHER_SCRIPT.search(data) or "\ufffd" in data.decode("cp1252", "replace"))


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1

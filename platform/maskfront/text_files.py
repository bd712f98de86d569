"""Reads a text file however the user's editor or spreadsheet encoded it."""

import codecs
import warnings
from pathlib import Path

from maskfront.errors import UserError

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def read_bytes(path: Path, *, max_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > max_bytes
            data = b"" if too_large else file.read()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}. Check the path.") from error
    if too_large:
        raise UserError(f"{path} is larger than the limit of {max_bytes >> 20} MiB. Use a smaller file.")
    return data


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
        line = data.count(b"\n", 0, error.start) + 1
        text = data.decode("cp1252", errors="replace")
        partly_utf8 = not data.decode("utf-8", errors="ignore").isascii()
        if encoding or partly_utf8 or "\ufffd" in text:
            raise UserError(f"{origin}, line {line}: not valid text. Save the file as UTF-8.") from None
        warnings.warn(f"{origin}, line {line}: not UTF-8, so the file is read as Windows-1252.", stacklevel=2)
    return text.replace("\r\n", "\n").replace("\r", "\n")

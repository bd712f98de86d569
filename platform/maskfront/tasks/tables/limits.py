"""How large a table may be. A sweep decodes a few thousand items, so these leave ample room."""

from maskfront.errors import UserError

MAX_BYTES = 256 << 20
"""On disk, and again once unpacked."""
MAX_ROWS = 1_000_000
MAX_LINES = 5_000_000
"""Counted before any parsing, which also bounds the time spent on empty rows."""
MAX_CELLS = 20_000_000
"""Of a worksheet, with the empty ones before a row's last."""
MAX_DEPTH = 32


def too_large(origin: str) -> UserError:
    return UserError(f"{origin} unpacks to more than the limit of {MAX_BYTES >> 20} MiB. Use a sample.")


def check_size(origin: str, *, size: int = 0, rows: int = 0, lines: int = 0, cells: int = 0) -> None:
    if size > MAX_BYTES:
        raise too_large(origin)
    if rows > MAX_ROWS:
        raise UserError(f"{origin} has more than the limit of {MAX_ROWS:,} rows. Use a sample.")
    if cells > MAX_CELLS:
        raise UserError(f"{origin} has more than the limit of {MAX_CELLS:,} cells. Use a sample.")
    if lines > MAX_LINES:
        raise UserError(f"{origin} has more than the limit of {MAX_LINES:,} lines. Use a sample.")

"""How the report writes numbers."""

import math


def figure(value: float | None, decimals: int = 20) -> str:
    """Three significant digits, without an exponent, and with at most so many decimals."""
    if value is None or not math.isfinite(value):
        return "n/a"
    magnitude = math.floor(math.log10(abs(value))) if value else 2
    return f"{value:,.{min(decimals, max(0, 2 - magnitude))}f}"


def points(difference: float) -> str:
    """A difference in quality, in hundredths and with its sign."""
    rounded = round(100 * difference, 1)
    return f"{rounded:+.1f}".replace("-", "\N{MINUS SIGN}") if rounded else "0.0"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

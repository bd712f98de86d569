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


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def duration(seconds: float | None) -> str:
    if seconds is None or not math.isfinite(seconds):
        return "n/a"
    return f"{figure(1000 * seconds)} ms" if seconds < 0.9995 else f"{figure(seconds)} s"


def percent(share: float | None) -> str:
    """A share that is not quite none or all is never rounded to 0% or 100%."""
    if share is None:
        return "n/a"
    if 0 < share < 0.005 or 0.995 <= share < 1:
        return "<1%" if share < 0.5 else ">99%"
    return f"{share:.0%}"


def times(ratio: float) -> str:
    return f"{ratio:.2f}\N{MULTIPLICATION SIGN}"

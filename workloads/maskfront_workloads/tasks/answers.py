"""Finds the answer in an output, and compares answers."""

import re
import string
import unicodedata
from collections import Counter, deque
from collections.abc import Iterable
from decimal import Decimal

_CURRENCY = "$€£¥"
_MINUS = r"(?<![\w)%-]) -"  # After a word or a number it is a hyphen or a subtraction.
_DIGITS = r"""
    (?: (?: (?<!\d,) [1-9]\d{0,2} (?:,\d{3})+ (?!\d) | \d+ ) (?:\.\d+)? | (?<![\w.]) \.\d+ )
    (?: [eE][-+]?\d{1,3} (?!\w) )?
"""
NUMBER = rf"(?: {_MINUS} )? {_DIGITS}"
"""A verbose pattern without groups, for text without currency signs."""
_NUMBER = re.compile(rf"(?P<minus> {_MINUS} )? (?: \\?[{_CURRENCY}] )? (?P<digits> {_DIGITS} )", re.VERBOSE)
# The minus sign, the en dash, and the full-width minus and point.
_SIGNS = str.maketrans("\u2212\u2013\uff0d\uff0e", "---.")
_ARTICLES = frozenset({"a", "an", "the"})


def cut(text: str, stops: Iterable[str]) -> str:
    """The text before the earliest of the stop strings."""
    found = (text.find(stop) for stop in stops if stop)
    return text[: min((position for position in found if position >= 0), default=len(text))]


def last_number(text: str) -> Decimal | None:
    """The last number in running text. Commas that group thousands are part of it."""
    last = deque(_NUMBER.finditer(plain_digits(text)), maxlen=1)
    return _value(last[0]) if last else None


def parse_number(text: str) -> Decimal | None:
    """The number that the text is, give or take a currency sign, a per cent sign and a full stop.

    `1,5` and `3 or 4` are not numbers.
    """
    bare = plain_digits(text).strip().removesuffix(".").removeprefix("+").rstrip(f" %{_CURRENCY}")
    match = _NUMBER.fullmatch(re.sub(rf"^[{_CURRENCY}] ?", "", bare))
    return _value(match) if match else None


def plain_digits(text: str) -> str:
    """Typographic and LaTeX spellings of a minus sign and of a thousands separator, as ASCII."""
    return re.sub(
        r"(?<=\d)(?:\{,\}|,\\!|\\,|[\u00a0\u2009\u202f])(?=\d{3}(?!\d))", ",", text.translate(_SIGNS)
    )


def _value(match: re.Match[str]) -> Decimal:
    return Decimal((match["minus"] or "") + match["digits"].replace(",", ""))


def normalise(text: str) -> str:
    """Without letter case, punctuation, English articles and extra spaces, as question answering is scored.

    An answer that is nothing but an article or punctuation, such as option `A`, keeps it. Otherwise it
    would equal the empty output.
    """
    folded = unicodedata.normalize("NFKC", text).casefold()
    words = "".join(character for character in folded if not _is_punctuation(character)).split()
    return " ".join([word for word in words if word not in _ARTICLES] or words or folded.split())


def _is_punctuation(character: str) -> bool:
    return character in string.punctuation or unicodedata.category(character).startswith("P")


def token_f1(output: str, answer: str) -> float:
    """The harmonic mean of precision and recall over the normalised words."""
    given, wanted = Counter(normalise(output).split()), Counter(normalise(answer).split())
    shared = (given & wanted).total()
    return 2 * shared / (given.total() + wanted.total()) if shared else 0.0

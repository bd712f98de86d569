"""Nested values: lists and objects that a cell spells as text, and dotted paths into them."""

import ast
import json
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

from maskfront.tasks.tables import limits

TOO_DEEP = f"values are nested more than {limits.MAX_DEPTH} levels deep. Flatten them."
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
_STRING = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_STRINGS = re.compile(rf"\[\s*+(?:(?:{_STRING})\s*+,?\s*+)++\]")
_MAX_PYTHON_CHARACTERS = 1 << 18
"""Python's parser takes hundreds of bytes for each character."""


class SpeltFloat(float):
    """A JSON number that prints as it was written, so that version `3.10` does not become `3.1`."""

    __slots__ = ("_spelling",)
    _spelling: str

    def __new__(cls, spelling: str) -> Self:
        number = super().__new__(cls, spelling)
        number._spelling = spelling
        return number

    def __str__(self) -> str:
        return str(self._spelling)


def fold(name: str) -> str:
    """What is left of a name without its letter case, outer spaces and Unicode form."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def json_decoder() -> json.JSONDecoder:
    return json.JSONDecoder(parse_float=SpeltFloat, object_pairs_hook=_without_repeats)


def parsed(value: Any) -> Any:
    """The list or object that a text spells, as JSON, Python or NumPy writes it. Else the value itself."""
    if not (isinstance(value, str) and value.lstrip().startswith(("[", "{"))):
        return value
    for parse in (json_decoder().decode, _python_literal):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            found = parse(value.strip())
            check_storable(found)
            if isinstance(found, list | dict):
                return found
    return value


def _python_literal(text: str) -> Any:
    if len(text) > _MAX_PYTHON_CHARACTERS:
        return None
    # NumPy puts no commas between elements, and Python would join such strings into one.
    if _STRINGS.fullmatch(text):
        return [ast.literal_eval(string) for string in re.findall(_STRING, text)]
    return ast.literal_eval(text.replace("}\n {", "}, {"))


def follow(value: Any, steps: Sequence[str]) -> Any:
    """The value at a path. A number picks from a list, and a name is looked up in each of its elements.

    Raises `LookupError` if the path leads nowhere.
    """
    if not steps:
        return value
    value, step = parsed(value), steps[0]
    if isinstance(value, dict):
        keys = [step] if step in value else [key for key in value if fold(str(key)) == fold(step)]
        return follow(value[keys[0]], steps[1:])
    if not isinstance(value, list):
        raise LookupError(step)
    if re.fullmatch(r"-?[0-9]{1,9}", step):
        return follow(value[int(step)], steps[1:])
    return [follow(element, steps) for element in value]


def check_storable(value: object, depth: int = 1) -> None:
    """Refuse what JSON allows but the rest of the platform cannot store."""
    if isinstance(value, str):
        if not value.isascii() and (half := _HALF_CHARACTER.search(value)):
            raise ValueError(f"{half[0]!a} is half of a character, as when an emoji is cut. Remove it.")
    elif isinstance(value, dict | list):
        if depth > limits.MAX_DEPTH:
            raise ValueError(TOO_DEEP)
        for child in value.values() if isinstance(value, dict) else value:
            check_storable(child, depth + 1)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for key, value in pairs:
        if key in record:
            raise ValueError(f"the key {key!r:.60} is given twice. Keep one.")
        record[key] = value
    return record

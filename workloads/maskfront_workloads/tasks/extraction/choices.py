"""Finds a question's options in its row, and the chosen one in an output."""

import re
import string
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from maskfront.errors import UserError
from maskfront.tasks import Row
from maskfront_workloads.tasks.extraction.reply import replies

LETTERS = string.ascii_uppercase
LIST_NAMES = ("choices", "options", "endings", "candidates")
_COLUMN = re.compile(r"(?:(option|choice|answer|ending|opt|op|sol)[ _-]?([a-z]|\d{1,2})|([a-z]))")
_OWN_LABEL = r"\(?{}[.):]\s+"

_MARKER = re.compile(r"\banswer\b(?:\s+(?:is|would be|should be)\b|\s*[:=>])[\s:]*|\\boxed\{", re.IGNORECASE)
_DECORATION = re.compile(r"[*`$]|\\text(?:bf)?|</answer>")
_NEGATION = r"(?P<negation>(?i:(?:\bnot|\bcannot|n't) (?:be )?(?:option )?)\(?)?"
_REJECTION = (
    r"(?P<rejection>(?i:\)? (?:is (?:wrong|incorrect)|is(?: not|n't) (?:right|correct|the answer))\b))?"
)
_LETTER = re.compile(rf"{_NEGATION}(?<![\w'°-])(?<![A-Z]\.)(?P<letter>[A-Z])(?![\w'+#-]|\.\w){_REJECTION}")
_NO_NOUN = r"(?! (?:is|was|because|since|as|and|or|seems|fits|would|has)\b)"
_WORD = re.compile(rf"(?:^|(?<=[.!?:\n]))\s*A{_NO_NOUN}(?= [a-z\d])|\bI(?! (?:is|because|or)\b)(?= [a-z])")
"""The article and the pronoun, which are no options."""


@dataclass(frozen=True)
class Options:
    texts: Sequence[str]
    labels: Sequence[str] = ()
    """What the table calls them, if anything: the keys of an object, or the ends of the columns' names."""
    columns: Sequence[str] = ()

    @property
    def lettered(self) -> str:
        return "\n".join(f"{letter}. {text}" for letter, text in zip(LETTERS, self.texts, strict=False))


def may_hold_options(column: str) -> bool:
    name = column.strip().lower()
    return name in LIST_NAMES or bool(_COLUMN.fullmatch(name))


def options_in(row: Row, named: str | Sequence[str] | None) -> Options | None:
    """From the named column or columns, or else from those with the usual names."""
    if named is not None:
        for column in [named] if isinstance(named, str) else named:
            row.require(column)
        return (
            _from_list(row, named) if isinstance(named, str) else _from_columns(row, dict.fromkeys(named, ""))
        )
    cells = Row({key.strip().lower(): value for key, value in (row.others() | dict(row)).items()}, row.place)
    listing = next((name for name in cells if name.rpartition(".")[2] in LIST_NAMES), None)
    if listing is not None:
        return _from_list(cells, listing)
    series: dict[str, dict[str, str]] = {}
    for name in cells:
        if found := _COLUMN.fullmatch(name):
            series.setdefault(found[1] or "", {})[found[2] or found[3]] = name
    for by_label in series.values():
        for labels in (LETTERS.lower(), [str(number) for number in range(0 if "0" in by_label else 1, 27)]):
            count = next((index for index, label in enumerate(labels) if label not in by_label), len(labels))
            if count > 1:
                return _from_columns(cells, {by_label[label]: label for label in labels[:count]})
    return None


def options_written_in(question: str) -> Options | None:
    """The options that a question lists itself, as `A. one`, `(A) one` or `A) one`."""
    marks: list[re.Match[str]] = []
    for mark in re.finditer(r"(?<!\S)" + _OWN_LABEL.format("([A-Z])"), question):
        if mark[1] == LETTERS[len(marks) % len(LETTERS)]:
            marks.append(mark)
        elif mark[1] == "A" and len(marks) == 1:
            marks = [mark]
    ends = [mark.start() for mark in marks[1:]] + [len(question)]
    texts = [
        question[mark.end() : end].partition("\n")[0].strip() for mark, end in zip(marks, ends, strict=False)
    ]
    return Options(texts) if 1 < len(texts) <= len(LETTERS) else None


def _from_list(row: Row, column: str) -> Options:
    labels: Sequence[Any] = ()
    match row.parsed(column):
        case {"text": list(texts)} as columns:
            labels = columns.get("label") or ()
        case dict(by_label):
            labels = [label for label, text in by_label.items() if text is not None]
            texts = [by_label[label] for label in labels]
        case list(entries) if entries and all(isinstance(one, dict) and "text" in one for one in entries):
            labels, texts = [one.get("label", "") for one in entries], [one["text"] for one in entries]
        case list(texts):
            pass
        case other:
            written = options_written_in(other) if isinstance(other, str) else None
            if written is None:
                raise UserError(
                    f"{row.place}: '{column}' should be a list of options, such as "
                    f'["Oslo", "Lima"], not {other!r:.60}. Or give each option a column.'
                )
            texts = list(written.texts)
    return _checked(Row({column: texts}, row.place).texts(column), labels, (), row.place)


def _from_columns(row: Row, labels: Mapping[str, str]) -> Options:
    """A question may have fewer options than there are columns, but no gap."""
    columns = list(labels)
    while len(columns) > 2 and row.is_empty(columns[-1]):
        columns.pop()
    return _checked([row.text(one) for one in columns], [labels[one] for one in columns], columns, row.place)


def _checked(texts: Sequence[str], labels: Sequence[Any], columns: Sequence[str], place: str) -> Options:
    if not 1 < len(texts) <= len(LETTERS):
        raise UserError(f"{place}: a question needs 2 to {len(LETTERS)} options, and this has {len(texts)}.")
    pairs = zip(LETTERS, texts, strict=False)
    own = [re.match(_OWN_LABEL.format(letter), text.strip(), re.IGNORECASE) for letter, text in pairs]
    cut = [found.end() for found in own if found] if all(own) else [0] * len(texts)
    bare = [text.strip()[start:] for text, start in zip(texts, cut, strict=True)]
    return Options(bare, [str(label).strip().upper() for label in labels[: len(texts)]], columns)


def plain(text: str) -> str:
    """Without letter case, extra spaces and a closing full stop."""
    return " ".join(_as_typed(text).casefold().split()).removesuffix(".")


def _as_typed(text: str) -> str:
    """With composed accents and straight apostrophes, whichever a spreadsheet or a model wrote."""
    return unicodedata.normalize("NFC", text).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


def chosen_letter(output: str, options: Sequence[str]) -> str | None:
    """The one option that an output gives, by its letter or its text. None if it gives none, or hedges."""
    options = list(map(_as_typed, options))
    reply = next((text for text in replies(output) if text.strip()), "")
    text = re.split(r"\n(?:Question|Q):", _as_typed(reply).strip(), maxsplit=1)[0]
    first, _, rest = text.partition("\n")
    opening = _whole(first, options)
    if opening and re.search(r"^\(?A[.)] ", rest, re.MULTILINE):  # It goes on to a question of its own.
        return opening
    text = _DECORATION.sub("", text)
    for marker in reversed(list(_MARKER.finditer(text))[-8:]):
        line = text[marker.end() :].strip().partition("\n")[0]
        sentence = re.split(r"(?<=[.!])\s|,? (?:because|since|not|but)\b", line, maxsplit=1)[0]
        found = _whole(sentence, options) or _only(sentence, options) or _only(line, options)
        if found or _mentions(line, options):
            return found
    labelled = set(re.findall(r"^\(?([A-Z])[.):](?:\s|$)", text, re.MULTILINE))
    if len(labelled) < 2:
        label = re.match(r"\(?([A-Z])[.):]\s(?!(?:or|and|is|isn't)\b)", text)
        if opening or (label and label[1] in LETTERS[: len(options)]):
            return opening or text.lstrip("(")[0]
    return _only(text, options)


def _whole(text: str, options: Sequence[str]) -> str | None:
    """The option that a text is: its letter, its text, or both."""
    bare = _DECORATION.sub("", text).strip(" \t.:()[]{}\"'").upper()
    if len(bare) == 1 and bare in LETTERS[: len(options)]:
        return bare
    for letter, option in zip(LETTERS, options, strict=False):
        unlabelled = re.sub("^" + _OWN_LABEL.format(letter), "", text.strip())
        if plain(option) in (plain(text), plain(unlabelled)):
            return letter
    return None


def _only(text: str, options: Sequence[str]) -> str | None:
    named = _mentions(text, options)
    return named.pop() if len(named) == 1 else None


def _mentions(text: str, options: Sequence[str]) -> set[str]:
    """The options that a text names and does not rule out, as `not A` and `A is wrong` do.

    The longest are found first, so `New York` is not also `York`.
    """
    found: list[tuple[str, str | None]] = []
    for letter, option in sorted(zip(LETTERS, options, strict=False), key=lambda pair: -len(pair[1])):
        words = r"\s+".join(map(re.escape, _DECORATION.sub("", option).removesuffix(".").split()))
        if words and (len(option) > 1 or option.isdigit()):
            pattern = re.compile(
                rf"{_NEGATION}(?<![\w-])(?<!\d[.,/]){words}(?!\w|[.,/]\d){_REJECTION}", re.IGNORECASE
            )
            found += [(letter, one["negation"] or one["rejection"]) for one in pattern.finditer(text)]
            text = pattern.sub("_", text)
    found += [
        (one["letter"], one["negation"] or one["rejection"]) for one in _LETTER.finditer(_WORD.sub(" ", text))
    ]
    named = {letter for letter, _ in found if letter in LETTERS[: len(options)]}
    if len(named) > 1 and re.search(r"\bn?or\b", text):  # `not A or B` does not choose B.
        return named
    return named - {letter for letter, negation in found if negation}

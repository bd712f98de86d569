"""Finds the number that an output gives as its answer. math-verify evaluates whatever is not plain digits."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cache

from maskfront_workloads.tasks.answers import NUMBER, parse_number, plain_digits
from maskfront_workloads.tasks.extraction.latex import as_latex
from maskfront_workloads.tasks.extraction.reply import before_next_question, replies
from maskfront_workloads.tasks.markup import answer_section, last_boxes
from maskfront_workloads.tasks.symbolic import Comparer

NUMBER_CORRECTIONS = (
    "A marked answer now counts before any other number, and part of an expression no longer counts.",
)
NO_NUMBER = Decimal("NaN")
"""An answer that is not one number, such as `3 or 4` or `x + 5`. It equals nothing."""

_DECORATION = re.compile(
    r"""
    <<[^<>\n]*>>                                    # GSM8K's calls to a calculator.
    | \\?[$€£¥] | \\[()\[\]] | \\(?:left|right)\b | \\(?=%) | `
    | (?<!\d)\*\* | \*\*(?!\d)                      # Bold type, but not a power.
    | \^\{?\\circ\}?
    | (?<=[A-Za-z]) (?:\^\{?[23]\}? | _\{?\d+\}?)   # The exponent of a unit, and a subscript.
    | (?<=[\s\d]m)[23]\b | (?<=[\s\d][ckm]m)[23]\b
    """,
    re.VERBOSE,
)
_TEXT = re.compile(r"\\(?:text\w*|math(?:rm|bf)|mbox)\{([^{}]*)\}")
_GROUP = r"\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\}"
_FRACTION = rf"\\[dt]?frac[ ]?(?:{_GROUP}|\d)[ ]?(?:{_GROUP}|\d)"
_SYMBOL = rf"(?:{_FRACTION} | \\sqrt(?:\[\d\])?[ ]?(?:{_GROUP}|\d) | \\pi\b)"
_TERM = rf"""
    \({{0,9}} (?: \d+[ ]\d+/\d+ | {NUMBER} | -?{_SYMBOL} ) (?:[ ]?{_SYMBOL})*
    (?: \) | \^(?:{_GROUP}|-?\d+) )*
"""
_OPERATOR = r"(?: \*\* | [-+*/^] | \\(?:times|cdot|div)\b )"
_EXPRESSION = re.compile(
    rf"{_TERM} (?: (?: [ ]*{_OPERATOR}[ ]* | [ ]x[ ] | :(?=\d) ) {_TERM} )*",
    re.VERBOSE,
)
_AFTER_OPERATOR = re.compile(r"(?:[\w)%] ?[+/^]|\w \* |\b[xyn] ?-|\\(?:times|cdot|div)) ?\{?$")
_ALGEBRA = re.compile(r"\\[a-z]{2}|\d!|\d[xy]\b")

_HASHES = re.compile(r"####+(.*)")
_HEADING = re.compile(r"(\d{1,2})(?:[.):]$|[.):]? +[A-Z])")
_SENTENCE = re.compile(r"\banswer(?: to [a-z ]{1,30})? (?:is|would be|will be)\b|\bfinal answer\b", re.I)
_LABEL = re.compile(r"\banswer:(?=\s*-?[\d.,/]+%?(?: [a-z]+){0,2} *(?:\.\s|\.?$))", re.I | re.M)
_LEAD_IN = re.compile(r"(?:[\s:=~≈]|\\approx|(?:is|about|approximately|therefore|[a-z] ?=)(?![a-z]))*")
_CLAUSE_END = re.compile(r"[.!?;,](?:\s|$)|\n|(?<=[\w%]) \(|\s(?:because|since|as|which|when|so|and)\s")
_QUALIFIER = re.compile(r"\b(?:or|in|for|per|over|after|from|every|on|with|at|out of)\b")
_ALTERNATIVE = re.compile(r"%?(?:,? or(?: maybe| perhaps)? |, ?)")


def final_number(output: str, labels: Sequence[str] = ()) -> Decimal | None:
    """The number that is marked as the answer, else the last one. None if the output has no number.

    `labels` are the words with which a model may begin another question.
    """
    for reply in replies(output):
        text = before_next_question(reply, labels, _has_marked_number) if labels else reply
        for number in _marked_numbers(text):
            if number is not None:
                return number
        if (number := _last(_plain(text))) is not None:
            return number
    return None


def _has_marked_number(text: str) -> bool:
    return any(number is not None for number in _marked_numbers(text))


def _marked_numbers(text: str) -> Iterator[Decimal | None]:
    """What each way of marking an answer gives, the surest first."""
    plain = _plain(text)
    lines = list(_hash_lines(plain))
    yield from map(parse_number, lines)
    yield _agreed([_boxed(box) for box in last_boxes(text)])
    section = answer_section(plain) or ""
    yield from _announced(section)
    yield _last(section)
    yield from map(_leading, lines)
    yield from _announced(plain)


def _plain(text: str) -> str:
    words = _TEXT.sub(r" \1", plain_digits(as_latex(text))).replace("{,}", ",")
    return re.sub(r"(?:\\[ ,;!]|[ \t])+", " ", _DECORATION.sub("", words))


def _hash_lines(text: str) -> Iterator[str]:
    """What follows each `####`, but for the numbered Markdown headings that chat models write so."""
    headings = 0
    for line in _HASHES.finditer(text):
        content = line[1].strip()
        heading = _HEADING.match(content)
        if heading and int(heading[1]) <= headings + 1 and re.search(r"\d", text[line.end() :]):
            headings += 1
        else:
            yield content


def _announced(text: str) -> Iterator[Decimal | None]:
    """What follows `the answer is` and the like, the last first."""
    ends = {match.end() for pattern in (_SENTENCE, _LABEL) for match in pattern.finditer(text)}
    return (_leading(text[end : end + 300]) for end in sorted(ends, reverse=True))


def _leading(text: str) -> Decimal | None:
    """The number that the text starts with, or the result of the sum that it starts with."""
    lead_in = _LEAD_IN.match(text)
    first = _EXPRESSION.match(text, lead_in.end() if lead_in else 0)
    if first is None or re.match(r"\d[.)] +[A-Z].*\n+ ?\d[.)] ", text[first.start() :]):  # A list of steps.
        return None
    end = _CLAUSE_END.search(text, first.end())
    rest = text[first.end() : end.start() if end else None]
    if "=" in rest:
        return _first(text[first.end() + rest.rindex("=") + 1 :])
    between = re.match(r"\D+(?=\d)", rest)
    if between and not _QUALIFIER.search(between[0]):  # `3 boxes cost 18`, unlike `18 eggs in 2 days`.
        return None
    return _first(text[first.start() :])


def _boxed(content: str) -> Decimal | None:
    result = _plain(content).rpartition("=")[2].rpartition("\\approx")[2].strip(". ")
    if _ALGEBRA.search(_EXPRESSION.sub(lambda found: found[0][-1], result)):
        value = _comparer().value(result)
        if value is not None or not re.search(r"[a-z]{2} ?$", result):  # Else the words may be a unit.
            return NO_NUMBER if value is None else value
    return _first(result)


def _first(text: str) -> Decimal | None:
    """The first expression's value, unless another is offered beside it."""
    offered = [_EXPRESSION.search(text)]
    while offered[-1]:
        link = _ALTERNATIVE.match(text, offered[-1].end())
        offered.append(link and _EXPRESSION.match(text, link.end()))
    return _agreed([_value(match) for match in offered if match])


def _last(text: str) -> Decimal | None:
    found = list(_EXPRESSION.finditer(text))
    return _value(found[-1]) if found else None


def _agreed(numbers: Sequence[Decimal | None]) -> Decimal | None:
    distinct = {number for number in numbers if number is not None}
    return NO_NUMBER if len(distinct) > 1 else next(iter(distinct), None)


def _value(match: re.Match[str]) -> Decimal:
    expression = match[0]
    if _AFTER_OPERATOR.search(match.string[max(0, match.start() - 10) : match.start()]):
        return NO_NUMBER
    number = parse_number(expression.strip("()"))
    if number is not None:
        return number
    if ":" in expression:  # A time or a ratio.
        return NO_NUMBER
    unopened = expression.count(")") - expression.count("(")
    latex = "(" * unopened + expression + ")" * -unopened
    latex = re.sub(r"(\d+) (\d+)/(\d+)", r"(\1+\2/\3)", latex).replace(" x ", "*").replace("**", "^")
    latex = re.sub(r"\^(-?\d+)", r"^{\1}", latex.replace(",", ""))
    value = _comparer().value(latex)
    return NO_NUMBER if value is None else value


@cache
def _comparer() -> Comparer:
    """One for the process. Its child starts only once an answer is more than plain digits."""
    return Comparer()

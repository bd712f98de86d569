"""Finds the expression that an output gives as its answer, and spells it as math-verify can read it."""

import re
import unicodedata

from maskfront_workloads.tasks.extraction.reply import before_next_question, replies
from maskfront_workloads.tasks.markup import answer_section, last_box, last_boxes

_SYMBOLS = str.maketrans(
    {
        "°": r"^\circ ",
        "π": r"\pi ",
        "∞": r"\infty ",
        "±": r"\pm ",
        "÷": r"\div ",
        "·": r"\cdot ",
        "≤": r"\le ",
        "≥": r"\ge ",
        "≠": r"\ne ",
        "∈": r"\in ",
        "\N{UNION}": r"\cup ",
        "\N{MULTIPLICATION SIGN}": r"\times ",
        "\N{MINUS SIGN}": "-",
        "\N{EN DASH}": "-",
        "\N{FRACTION SLASH}": "/",
    }
)
_ROOTS = {"√": r"\sqrt", "∛": r"\sqrt[3]"}
_ROOT = re.compile(r"([√∛]) ?(?:\(((?:[^()]|\([^()]*\))*)\)|(\d+(?:\.\d+)?|[A-Za-z]))?")

_MATHS = r"\$\$[^$]+\$\$|\$(?:\\.|[^$\\])+\$|\\\(.+?\\\)|\\\[(?s:.+?)\\\]"
_CLOSING = re.compile(
    rf"Final Answer: The final answer is ((?:{_MATHS})(?:(?:,|,? and|,? or) (?:{_MATHS}))*)"
)
_SENTENCE = re.compile(r"\banswer(?: is\b|:)[:*\s]*(.+?)(?=\.\s|, [a-z]{2}|$)", re.IGNORECASE | re.MULTILINE)
_NOT_PROSE = re.compile(
    r"\\[A-Za-z]+\s*\{[^{}]*\}|\\[A-Za-z]+|\b(?:and|or|sqrt|pi|sin|cos|tan|cot|sec|csc|log|ln)\b"
)
_WORD = re.compile(
    r"""
    (?<![\w^{}()+*/=-]) (?<![+*/=-][ ])     # Letters beside an operator are variables, and so is `xy`.
    (?: [a-z]{3,} | a[nst] | b[ey] | i[fnst] | o[fn] | [dnst]o | [hw]e | up ) (?:'[a-z]+)?
    (?! [\w^(] | [ ]?[+*/=-] )
    """,
    re.VERBOSE | re.IGNORECASE,
)
_UNIT = re.compile(r"(?<=[\d})])(?: +(?:[A-Za-z]{3,}|sq|ft|in|lb|oz)| *(?:[ckm]m|kg)){1,2}(?:\^\{?[23]\}?)?$")
_MEASURE = re.compile(r"[\d.,]+ ?m(?:\^\{?[23]\}?)?")
_MORE_THAN_A_NUMBER = re.compile(r"\\[a-z]|[\^(\[]|\d[a-z]\b")
# math-verify would drop these as units, and so take `3t` for 3. Only `3 m` and the like are left to it.
_LAST_VARIABLE = re.compile(
    r"(?<![A-Za-z\\])(?!(?<=\d )[ghlms]\b)([cdghlmost]|ab|bc|rs)(?= *(?:\$|\\[)\]]|\Z))"
)


def as_latex(text: str) -> str:
    """With LaTeX for signs such as `°`, `√`, `²` and `½`."""
    if text.isascii():
        return text
    text = re.sub(r"⁻?[⁰¹²³⁴-⁹]+", lambda power: f"^{{{unicodedata.normalize('NFKC', power[0])}}}", text)
    text = re.sub(r"[¼-¾⅐-⅞]", lambda one: _fraction(one[0]), text)
    text = _ROOT.sub(_root, text)
    return text.translate(_SYMBOLS)


def _fraction(character: str) -> str:
    above, below = unicodedata.normalize("NFKC", character).split("\N{FRACTION SLASH}")
    return rf"\frac{{{above}}}{{{below}}}"


def _root(match: re.Match[str]) -> str:
    radicand = match[2] or match[3]
    return _ROOTS[match[1]] + (f"{{{as_latex(radicand)}}}" if radicand else "")


def tidy(answer: str) -> str:
    """An answer without the full stop, the bold type and the dollar signs around it."""
    bare = re.sub(r"^[\s*`]+|(?:(?<!\\right)\.|[\s*`]|\\[ ,;]){1,20}$", "", as_latex(answer).strip())
    if re.fullmatch(_MATHS, bare):
        return tidy(re.sub(r"^(?:\$+|\\[(\[])|(?:\${1,2}|\\[)\]])$", "", bare))
    if re.fullmatch(r"\d{1,3}(?: \d{3})+", bare):
        return bare.replace(" ", "")
    return re.sub(r"(?<=\w)\.\}$", "}", bare)


def for_math_verify(text: str) -> str:
    return _LAST_VARIABLE.sub(r"{\1}", as_latex(text))


def reply_to_problem(output: str) -> str:
    """The first of the output's replies that marks an answer, else the first that has a digit."""
    texts = [before_next_question(text, ["Problem:"], _is_marked) for text in replies(output)]
    return next((text for text in texts if _is_marked(text) or re.search(r"\d", text)), texts[-1])


def _is_marked(text: str) -> bool:
    return bool(closing_answers(text) or last_box(text) or answer_section(text))


def closing_answers(text: str, position: int = -1) -> list[str]:
    """The expressions that a `Final Answer:` sentence lists, by default the last such sentence."""
    closings = _CLOSING.findall(text)
    return [last_box(one) or one for one in re.findall(_MATHS, closings[position])] if closings else []


def final_answers(text: str) -> list[str]:
    """The answer, or several that are given side by side. None are found in prose, which is math-verify's."""
    answers = closing_answers(text) or last_boxes(text) or _unboxed(as_latex(answer_section(text) or text))
    return list(dict.fromkeys(filter(None, (_UNIT.sub("", tidy(answer)) for answer in answers))))


def _unboxed(text: str) -> list[str]:
    """An expression that stands alone, after `the answer is`, or at the end without dollar signs."""
    whole = tidy(text)
    if whole.isalpha() or _is_expression(whole):
        return [whole]
    sentences = _SENTENCE.findall(text)
    if sentences:
        last = tidy(sentences[-1])
        return [last] if _is_expression(last) else []
    line = _UNIT.sub("", whole.rpartition("\n")[2])
    start = max((word.end() for word in _words(line)), default=0)
    ending = line[start:].lstrip(":, ")
    is_plain = _MEASURE.fullmatch(ending) or not _MORE_THAN_A_NUMBER.search(ending)
    return [ending] if _is_expression(ending) and not is_plain else []


def _is_expression(text: str) -> bool:
    if re.search(r"(?<!\\)\$|\\[(\[](?!\d+pt)|\. ", text.replace("\\\\", "")):
        return False
    is_one_line = "\n" not in text or text.startswith("\\begin")
    return bool(text) and is_one_line and not _words(_UNIT.sub("", text))


def _words(text: str) -> list[re.Match[str]]:
    return list(_WORD.finditer(_NOT_PROSE.sub(lambda found: "#" * len(found[0]), text)))

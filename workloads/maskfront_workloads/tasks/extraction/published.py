"""Reads answers as the scorers behind the published scores do, faults included, for `grading: published`."""

import re
from contextlib import suppress
from decimal import Decimal

from maskfront_workloads.tasks.answers import cut
from maskfront_workloads.tasks.extraction.latex import closing_answers, tidy
from maskfront_workloads.tasks.markup import END_TOKENS, last_box

_D1_NUMBER = re.compile(r"-?\d+\.?\d*")
_TAGGED = re.compile(r"<answer>(.*?)</answer>", re.DOTALL)
_HENDRYCKS_RULES = (
    (r"\n|\\!|\\left|\\right|\^\{\\circ\}|\^\\circ|\\\$|\\%", ""),
    (r"\\\\", r"\\"),
    (r"[dt]frac", "frac"),
    (r"\\text\{ .*", ""),
    (r"(^|[ {])\.", r"\g<1>0."),
    (r"^[^=]{0,2}=(?=[^=]*$)", ""),
    (r"\\sqrt([^{])", r"\\sqrt{\1}"),
    (r" ", ""),
    (r"\\frac([^{])([^{])", r"\\frac{\1}{\2}"),
    (r"\\frac([^{])", r"\\frac{\1}"),
    (r"^0\.5$", "1/2"),
    (r"^(-?\d+)/(-?\d+)$", r"\\frac{\1}{\2}"),
)


def number_passes(protocol: str, output: str, wanted: Decimal) -> bool | None:
    """The verdict on a word problem, or None if the protocol's scorer finds no number."""
    if protocol == "d1":
        number = _d1_number(output)
        return None if number is None else number == float(wanted)
    text = cut(output, ("Q:" if protocol == "cot" else "Question:", *END_TOKENS))
    if protocol == "opencompass":
        numbers = re.findall(r"-?\d+(?:\.\d+)?", text)
        return Decimal(numbers[-1]) == wanted if numbers else None
    # The harness's flexible filter. It compares text, so 18.00 is not 18.
    numbers = re.findall(r"-?(?:[0-9$.,]{2,}|[0-9])", text)
    return re.sub(r"[$,]", "", numbers[-1]).removesuffix(".") == f"{wanted:f}" if numbers else None


def _d1_number(output: str) -> float | None:
    """The first number of the first box that has one, else the last number between the answer tags."""
    boxes = [(box, 0) for box in re.findall(r"\\boxed\{(.*?)\}", output)]
    for text, position in boxes + [(section, -1) for section in _TAGGED.findall(output)[:1]]:
        with suppress(ValueError):
            return float(text)
        with suppress(IndexError):
            return float(_D1_NUMBER.findall(text)[position])
    return None


def math_answer(protocol: str, output: str) -> str | None:
    """The answer to a MATH problem, from the one place where the protocol's scorer looks."""
    if protocol == "harness":
        answers = closing_answers(cut(output, ("Problem:", *END_TOKENS)), position=0)
        return ", ".join(map(tidy, answers)) or None
    tagged = _TAGGED.search(output) if protocol == "d1" else None
    return last_box(cut(output, END_TOKENS)) or (tagged[1].strip() if tagged else None)


def same_text(answer: str, reference: str) -> bool:
    """Whether they are equal once normalised as by Hendrycks et al. (2021), which is how d1 compares."""
    for pattern, replacement in _HENDRYCKS_RULES:
        answer, reference = (re.sub(pattern, replacement, text) for text in (answer, reference))
    return answer == reference

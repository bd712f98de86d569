"""Finds the part of an output that answers the question: after any thinking, and before any next question."""

import re
from collections.abc import Callable, Sequence
from itertools import islice

from maskfront_workloads.tasks.answers import cut
from maskfront_workloads.tasks.markup import END_TOKENS

_MAX_LABELS = 20
_NUMBERING = re.compile(r"^[#* ]*\d+[.)]\s|\bstep \d+", re.IGNORECASE | re.MULTILINE)


def replies(output: str) -> list[str]:
    """The texts to look for an answer in, best first: what follows `</think>`, and then everything."""
    text = cut(output, END_TOKENS).replace("\r\n", "\n")
    return list(dict.fromkeys([text.rpartition("</think>")[2], text]))


def before_next_question(text: str, labels: Sequence[str], has_marked_answer: Callable[[str], bool]) -> str:
    """Cut where a model that has answered goes on to invent a question, which starts with one of `labels`.

    A heading such as `### Understanding the Problem:`, or an echo of the question, comes before any answer.
    """
    found = re.finditer(rf"(?<![A-Za-z])(?:{'|'.join(map(re.escape, labels))})", text)
    for label in islice(found, _MAX_LABELS):
        before = text[: label.start()]
        is_as_in_the_prompt = before.rstrip(" ").endswith(("\n", "."))
        if has_marked_answer(before) or (is_as_in_the_prompt and _has_mathematics(before)):
            return before
    return text


def _has_mathematics(text: str) -> bool:
    return bool(re.search(r"[\d$\\]", _NUMBERING.sub("", text)))

"""The marks with which models set an answer apart: boxes, answer tags and end tokens."""

import re

END_TOKENS = ("<|endoftext|>", "<|eot_id|>", "<|im_end|>", "</s>")
"""The engine cuts at these itself, but outputs made elsewhere may still hold them."""

_BOX = re.compile(r"\\(?:boxed|fbox)(?:\s*\{| (?P<bare>[^\s$]+))")
_BRACE = re.compile(r"\\.|[{}]")


def last_box(text: str) -> str | None:
    """What the last box with anything in it holds. A box that is never closed ends with its line."""
    for box in reversed(list(_BOX.finditer(text))):
        content = box["bare"] or _group(text, box.end())
        if content.strip(". \n"):
            return content.strip()
    return None


def _group(text: str, start: int) -> str:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return text[start : brace.start()]
    return text[start:].partition("\n")[0].rstrip(">")  # LLaDA sometimes ends a box as if it were a tag.


def answer_section(text: str) -> str | None:
    """What follows the first `<answer>` tag, up to the closing tag if there is one."""
    return text.partition("<answer>")[2].partition("</answer>")[0].strip() or None

"""The marks with which models set an answer apart: boxes, answer tags and end tokens."""

import re

END_TOKENS = ("<|endoftext|>", "<|eot_id|>", "<|im_end|>", "</s>")
"""The engine cuts at these itself, but outputs made elsewhere may still hold them."""

_MAX_BOXES = 50
_BOX = re.compile(r"\\(?:boxed|fbox)(?:\s*\{| (?P<bare>[^\s$]+))")
_BRACE = re.compile(r"\\.|[{}]")
_LAYOUT = re.compile(r"\\(?:q?quad|text|[()\[\],; ])|[${}*]")
_LINK = re.compile(r"(?: *|\s*(?:[,;]|,?\s*(?:and|or(?: maybe| perhaps)?))\s*(?:[A-Za-z](?:_\d)?\s*=\s*)?)")


def last_box(text: str) -> str | None:
    """What the last box with anything in it holds. A box that is never closed ends with its line."""
    for box in reversed(list(_BOX.finditer(text))):
        content = box["bare"] or _group(text, box.end())
        if content.strip(". \n"):
            return content.strip()
    return None


def all_boxes(text: str) -> list[str]:
    return [content for content, _, _ in _boxes(text)]


def last_boxes(text: str) -> list[str]:
    """What the last box holds, and those before it that only a comma, `and` or `or` parts from it."""
    boxes = _boxes(text)
    first = len(boxes) - 1
    while first > 0 and _LINK.fullmatch(_LAYOUT.sub("", text[boxes[first - 1][2] : boxes[first][1]])):
        first -= 1
    return [content for content, _, _ in boxes[first:]]


def _boxes(text: str) -> list[tuple[str, int, int]]:
    """The content, start and end of the last boxes that hold something other than a box."""
    boxes = []
    for box in list(_BOX.finditer(text))[-_MAX_BOXES:]:
        content = box["bare"] or _group(text, box.end())
        if content.strip(". \n") and not last_box(content):
            boxes.append((content.strip(), box.start(), box.end() + (0 if box["bare"] else len(content))))
    return boxes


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

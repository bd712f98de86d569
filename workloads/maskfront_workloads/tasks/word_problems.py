"""Word problems whose answer is one number: the prompts and the scorer of GSM8K and SVAMP."""

import re
from decimal import Decimal
from typing import Literal

from maskfront.tasks import Item, Score, Scorer
from maskfront_workloads.tasks.answers import cut, last_number, parse_number
from maskfront_workloads.tasks.benchmark import Benchmark, ItemScorer, malformed, marks
from maskfront_workloads.tasks.layout import TAGGED_MATHS, Layout
from maskfront_workloads.tasks.markup import END_TOKENS, answer_section, last_box

_LAYOUTS = {
    "harness": Layout("Question: {question}\nAnswer:", " {annotated}\n#### {answer}", shots=5),
    "cot": Layout("Q: {question}\nA:", " {solution} The answer is {answer}.", shots=8),
    "opencompass": Layout(
        "Question: {question}\nWork through it one step at a time.\nAnswer:",
        " {solution}\nThe answer is {answer}",
        shots=4,
        turns=True,
    ),
    "d1": TAGGED_MATHS,
}
_STOPS = ("Question:", "\nQ:", *END_TOKENS)
_RATIO = re.compile(r"(-?)(?:\\[dt]?frac\{(\d+)\}\{(\d+)\}|(\d+) ?/ ?(\d+))")
_UNIT = re.compile(r"\^\{?[23]\}?$")


def read_number(output: str) -> Decimal | None:
    """The number on a `####` line, else in the last box, else in the answer section, else the last one."""
    text = cut(output, _STOPS)
    # Chat models also write Markdown headings with these marks, so the line may hold nothing else.
    marked = (parse_number(line) for line in re.findall(r"####(.*)", text))
    found = (*marked, _boxed_number(text), last_number(answer_section(text) or ""), last_number(text))
    return next((number for number in found if number is not None), None)


def _boxed_number(text: str) -> Decimal | None:
    result = (last_box(text) or "").rpartition("=")[2].strip()
    if ratio := _RATIO.match(result[:100]):
        sign, above, below = (part for part in ratio.groups() if part is not None)
        return Decimal(sign + above) / Decimal(below) if int(below) else None
    return last_number(_UNIT.sub("", result))


def reference_number(reference: object, place: str) -> Decimal:
    """Of a number, or of a worked solution that ends as GSM8K's do."""
    is_plain = isinstance(reference, str | int | float)
    number = parse_number(str(reference).rpartition("####")[2]) if is_plain else None
    if number is None:
        raise malformed(reference, place, "a number, or a solution that ends in `#### number`")
    return number


class FinalNumber(ItemScorer):
    def score_one(self, item: Item, output: str) -> Score:
        wanted, given = reference_number(item.reference, item.place), read_number(output)
        return marks(None if given is None else given == wanted)


class WordProblems(Benchmark):
    """Examples have an `answer`, a `solution`, and that solution `annotated` as the data set has it."""

    protocol: Literal["harness", "cot", "opencompass", "d1"] = "harness"

    def layout(self, *, chat: bool) -> Layout:
        return _LAYOUTS[self.protocol]

    def scorer(self) -> Scorer:
        return FinalNumber()

    def ideal_output(self, item: Item) -> str:
        return f"#### {item.reference}"

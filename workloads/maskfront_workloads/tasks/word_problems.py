"""Word problems whose answer is one number: the prompts and the scorer of GSM8K and SVAMP."""

from decimal import Decimal
from typing import Literal

from maskfront.tasks import Item, Score, Scorer
from maskfront_workloads.tasks.answers import parse_number
from maskfront_workloads.tasks.benchmark import Benchmark, ItemScorer, malformed, marks
from maskfront_workloads.tasks.extraction import published
from maskfront_workloads.tasks.extraction.number import NUMBER_CORRECTIONS, final_number
from maskfront_workloads.tasks.layout import TAGGED_MATHS, Layout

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


def read_number(output: str) -> Decimal | None:
    """The number that answers the first question. NaN if the answer is not one number."""
    return final_number(output, labels=("Question:", "Q:"))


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


class PublishedNumber(ItemScorer):
    def __init__(self, protocol: str) -> None:
        self._protocol = protocol

    def score_one(self, item: Item, output: str) -> Score:
        wanted = reference_number(item.reference, item.place)
        return marks(published.number_passes(self._protocol, output, wanted))


class WordProblems(Benchmark):
    """Examples have an `answer`, a `solution`, and that solution `annotated` as the data set has it."""

    protocol: Literal["harness", "cot", "opencompass", "d1"] = "harness"
    grading: Literal["published"] | None = None
    """Read outputs as the protocol's own scorer does, faults included. `check` sets this."""

    scorer_corrections = NUMBER_CORRECTIONS

    def layout(self, *, chat: bool) -> Layout:
        return _LAYOUTS[self.protocol]

    def scorer(self) -> Scorer:
        return PublishedNumber(self.protocol) if self.grading else FinalNumber()

    def ideal_output(self, item: Item) -> str:
        if self.grading:
            return f"\\boxed{{{reference_number(item.reference, item.place):f}}}"
        return f"#### {item.reference}"

"""Natural Questions, open domain: search queries with short answers (Lee, Chang and Toutanova, 2019)."""

import re

from maskfront.tasks import Item, Row, Score, Scorer, read_table
from maskfront_workloads.tasks.answers import cut, normalise
from maskfront_workloads.tasks.benchmark import Benchmark, ItemScorer, malformed, marks
from maskfront_workloads.tasks.layout import Example, Layout
from maskfront_workloads.tasks.markup import END_TOKENS

_LAYOUT = Layout(
    "Q: {question}?\nA:",
    " {answer}",
    shots=5,
    header="Give the answer to each question in a few words.\n\n",
    separator="\n",
    turns=True,
)


class AnyAnswer(ItemScorer):
    """The first line counts, whole or up to any full stop or comma.

    The harness always cuts at the first of those, which makes `July 4, 1776` impossible to get right.
    """

    def score_one(self, item: Item, output: str) -> Score:
        answers = item.reference if isinstance(item.reference, list) else [item.reference]
        if not answers or not all(isinstance(answer, str) and answer.strip() for answer in answers):
            raise malformed(item.reference, item.place, "an answer as text, or a list of them")
        wanted = set(map(normalise, answers))
        if not (line := cut(output.lstrip(), ("\n", *END_TOKENS)).strip()):
            return marks(None)
        # No longer start can match, and the bound keeps a page of commas from taking quadratic time.
        ends = (stop.start() for stop in re.finditer("[.,]", line[: 2 * max(map(len, answers)) + 20]))
        return marks(any(normalise(line[:end]) in wanted for end in (*ends, len(line))))


class NqOpen(Benchmark):
    hub = "google-research-datasets/nq_open"

    @property
    def length(self) -> int:
        return 32

    def layout(self, *, chat: bool) -> Layout:
        return _LAYOUT

    def rows(self, source: str, split: str) -> list[Row]:
        # The answers to the test split are not public.
        return read_table(source, ["question", "answer"], split="validation" if split == "test" else split)

    def example(self, row: Row) -> Example:
        answers = row.texts("answer")
        question = row.text("question").rstrip("? ")
        return Example({"question": question, "answer": answers[0]}, answers, row.place)

    def scorer(self) -> Scorer:
        return AnyAnswer()

    def ideal_output(self, item: Item) -> str:
        return item.reference[0]

"""MATH: competition problems (Hendrycks et al., 2021), and its subset of 500 (Lightman et al., 2023)."""

import warnings
from collections.abc import Sequence
from random import Random
from typing import Literal

from maskfront.errors import UserError
from maskfront.tasks import Item, Published, Row, Score, Scorer, read_table
from maskfront_workloads.tasks import papers
from maskfront_workloads.tasks.benchmark import Benchmark, ItemScorer, malformed, marks
from maskfront_workloads.tasks.extraction import published
from maskfront_workloads.tasks.extraction.latex import final_answers, for_math_verify, reply_to_problem, tidy
from maskfront_workloads.tasks.layout import TAGGED_MATHS, Example, Layout
from maskfront_workloads.tasks.markup import all_boxes, answer_section, last_box
from maskfront_workloads.tasks.symbolic import Comparer

_MATH = "EleutherAI/hendrycks_math"
_SUBJECTS = (
    "algebra",
    "counting_and_probability",
    "geometry",
    "intermediate_algebra",
    "number_theory",
    "prealgebra",
    "precalculus",
)
_LAYOUTS = {
    "harness": Layout(
        "Problem:\n{question}\n\nSolution:",
        " {solution}\nFinal Answer: The final answer is ${answer}$.",
        shots=4,
    ),
    "opencompass": Layout(
        "{question}\nWork through it one step at a time, and put the result in \\boxed{{}}.",
        "\n{solution}",
        turns=True,
    ),
    "d1": TAGGED_MATHS,
}

_BY_VALUE = "We compare answers with math-verify, which accepts more forms than their scorer."
_HARNESS = {"protocol": "harness", "shots": 4, "grading": "published"}
_PUBLISHED: Sequence[Published] = (
    Published(
        papers.LLADA_BASE,
        _HARNESS,
        papers.llada(256),
        0.303,
        5000,
        f"{papers.LLADA} {papers.OWN_SHOTS} {_BY_VALUE}",
    ),
    Published(
        papers.LLADA_INSTRUCT,
        {"protocol": "opencompass", "shots": 0, "grading": "published"},
        papers.llada(512, 64),
        0.427,
        5000,
        f"{papers.LLADA_OPENCOMPASS} {papers.OWN_WORDING} {_BY_VALUE}",
    ),
    Published(
        papers.DREAM_BASE,
        _HARNESS,
        papers.dream(512),
        0.396,
        5000,
        f"{papers.DREAM} That project's own run gave 42.4%. {papers.OWN_SHOTS} {_BY_VALUE}",
    ),
)
_PUBLISHED_500 = (
    Published(
        papers.LLADA_INSTRUCT,
        {"protocol": "d1", "shots": 0, "grading": "published"},
        papers.llada(256, 32, per_step=2),
        0.324,
        500,
        f"{papers.D1} {papers.OWN_WORDING}",
    ),
)


class SameValue(ItemScorer):
    """Reads the closing sentence, else the last boxes, else the last expression; and compares by value."""

    def __init__(self) -> None:
        self._comparer = Comparer()

    def score_one(self, item: Item, output: str) -> Score:
        wanted, reply = tidy(_reference(item)), reply_to_problem(output)
        answers = final_answers(reply)
        if not answers:
            prose = for_math_verify(answer_section(reply) or reply.strip())
            return marks(self._comparer.matches(for_math_verify(wanted), prose) if prose else None)
        verdict = self._equals(wanted, answers)
        if not verdict and len(answers) > 1:  # One value may be spelled in two ways.
            verdict = all(self._equals(wanted, [answer]) for answer in answers)
        boxes = list(dict.fromkeys(map(tidy, all_boxes(reply))))
        is_list = "," in wanted and not wanted.endswith((")", "]"))
        if not verdict and is_list and len(boxes) > len(answers):  # A sentence for each root.
            verdict = self._equals(wanted, boxes)
        return marks(verdict)

    def _equals(self, wanted: str, answers: Sequence[str]) -> bool | None:
        if answers == [wanted]:
            return True
        given = ", ".join(map(for_math_verify, answers))
        return self._comparer.matches(for_math_verify(wanted), f"\\boxed{{{given}}}")


class PublishedAnswer(ItemScorer):
    def __init__(self, protocol: str) -> None:
        self._protocol, self._comparer = protocol, Comparer()

    def score_one(self, item: Item, output: str) -> Score:
        wanted, answer = _reference(item), published.math_answer(self._protocol, output)
        if answer is None:
            return marks(None)
        if self._protocol == "d1":
            return marks(published.same_text(answer, wanted))
        return marks(answer == wanted or self._comparer.matches(wanted, f"\\boxed{{{answer}}}"))


def _reference(item: Item) -> str:
    if type(item.reference) not in (str, int, float) or not str(item.reference).strip():
        raise malformed(item.reference, item.place, "an answer in LaTeX")
    return last_box(str(item.reference)) or str(item.reference).strip()


class MinervaMath(Benchmark):
    """All 5,000 test problems."""

    protocol: Literal["harness", "opencompass", "d1"] = "harness"
    grading: Literal["published"] | None = None
    """Read outputs as the protocol's own scorer does, faults included. `check` sets this."""

    hub = _MATH
    published = _PUBLISHED
    scorer_corrections = (
        "It now reads answers after a heading, in several boxes or in none, and in more spellings. "
        "It tells variables from units, and one base or tiny value from another.",
    )

    @property
    def length(self) -> int:
        return 512

    @property
    def isolation(self) -> Literal["process"]:
        return "process"

    @property
    def train_source(self) -> str | None:
        return self.train_data or (None if self.data else _MATH)

    def layout(self, *, chat: bool) -> Layout:
        return _LAYOUTS[self.protocol]

    def rows(self, source: str, split: str) -> list[Row]:
        rows = [
            row
            for config in (_SUBJECTS if source == _MATH else (None,))
            for row in read_table(
                source, ["problem", "solution"], optional=["answer"], config=config, split=split
            )
        ]
        # A user can mend a file, but not the hub's copy.
        if source == _MATH and (places := [row.place for row in rows if not _answer(row)]):
            warnings.warn(f"left out for want of a boxed answer: {'; '.join(places)}.", stacklevel=2)
            return [row for row in rows if _answer(row)]
        return rows

    def example(self, row: Row) -> Example:
        if not (answer := _answer(row)):
            raise UserError(f"{row.place}: the solution has no \\boxed answer. Add one, or give `answer`.")
        fields = {"question": row.text("problem"), "solution": row.text("solution"), "answer": answer}
        return Example(fields, answer, row.place)

    def choose_shots(self, candidates: Sequence[Example], count: int, rng: Random) -> list[Example]:
        """From the shortest quarter: Minerva's are short, and four long ones can fill a model's context."""
        by_size = sorted(candidates, key=lambda each: len(each.question) + len(each.fields["solution"]))
        return rng.sample(by_size[: max(count, len(by_size) // 4)], count)

    def scorer(self) -> Scorer:
        return PublishedAnswer(self.protocol) if self.grading else SameValue()

    def ideal_output(self, item: Item) -> str:
        box = f"\\boxed{{{item.reference}}}"
        return f"Final Answer: The final answer is ${box}$." if self.grading else box


class Math500(MinervaMath):
    hub = "HuggingFaceH4/MATH-500"
    published = _PUBLISHED_500


def _answer(row: Row) -> str | None:
    return last_box(row.text("solution")) if row.is_empty("answer") else row.text("answer")

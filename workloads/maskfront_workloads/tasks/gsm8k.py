"""GSM8K: grade-school word problems with worked solutions (Cobbe et al., 2021)."""

import re

from maskfront.tasks import Published, Row, read_table
from maskfront_workloads.tasks import papers
from maskfront_workloads.tasks.layout import Example
from maskfront_workloads.tasks.word_problems import WordProblems, reference_number

_ITEMS = 1319
_ONE_DRAW = "All our items share one draw of shots, where the harness draws anew for each."
_HARNESS = {"protocol": "harness", "shots": 5, "grading": "published"}
_PUBLISHED = (
    Published(papers.LLADA_BASE, _HARNESS, papers.llada(256), 0.700, _ITEMS, f"{papers.LLADA} {_ONE_DRAW}"),
    Published(
        papers.LLADA_INSTRUCT,
        _HARNESS,
        papers.llada(256, 32),
        0.793,
        _ITEMS,
        f"{papers.FAST_DLLM} {_ONE_DRAW}",
    ),
    Published(
        papers.LLADA_INSTRUCT,
        {"protocol": "opencompass", "shots": 4, "grading": "published"},
        papers.llada(256, 8),
        0.789,
        _ITEMS,
        f"{papers.LLADA_OPENCOMPASS} {papers.OWN_SHOTS} {papers.OWN_WORDING}",
    ),
    Published(
        papers.LLADA_INSTRUCT,
        {"protocol": "d1", "shots": 0, "grading": "published"},
        papers.llada(256, 32, per_step=2),
        0.764,
        1130,
        f"{papers.D1} {papers.OWN_WORDING}",
    ),
    Published(
        papers.DREAM_BASE,
        {"protocol": "cot", "shots": 8, "grading": "published"},
        papers.dream(256),
        0.772,
        _ITEMS,
        f"{papers.DREAM} {papers.OWN_SHOTS}",
    ),
    Published(
        papers.DREAM_INSTRUCT,
        {"protocol": "cot", "shots": 0, "grading": "published"},
        papers.dream(256, temperature=0.1, top_p=0.9),
        0.810,
        _ITEMS,
        papers.DREAM,
    ),
)


class Gsm8k(WordProblems):
    hub = "openai/gsm8k"
    published = _PUBLISHED

    def rows(self, source: str, split: str) -> list[Row]:
        return read_table(source, ["question", "answer"], config="main", split=split)

    def example(self, row: Row) -> Example:
        reference_number(row.text("answer"), row.place)
        annotated, _, answer = (part.strip() for part in row.text("answer").rpartition("####"))
        solution = re.sub(r"<<[^<>]*>>", "", annotated)  # Calls to the authors' calculator.
        fields = {"annotated": annotated, "solution": solution, "answer": answer}
        return Example({"question": row.text("question"), **fields}, answer, row.place)

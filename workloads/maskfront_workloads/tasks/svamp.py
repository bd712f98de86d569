"""SVAMP: short word problems, varied so that surface cues mislead (Patel, Bhattamishra and Goyal, 2021)."""

import re

from maskfront.tasks import Row, read_table
from maskfront_workloads.tasks.layout import Example
from maskfront_workloads.tasks.word_problems import WordProblems, reference_number

_COLUMNS = ["Body", "Question", "Equation", "Answer"]


class Svamp(WordProblems):
    hub = "ChilleD/SVAMP"
    hub_has_train = False

    def rows(self, source: str, split: str) -> list[Row]:
        # SVAMP is one test set of 1,000 problems, which the copy on the hub cuts in two.
        parts = ("train", "test") if source == self.hub else (split,)
        return [row for part in parts for row in read_table(source, _COLUMNS, split=part)]

    def example(self, row: Row) -> Example:
        answer = f"{reference_number(row.text('Answer'), row.place).normalize():f}"
        equation = re.sub(r"\.0\b", "", row.text("Equation"))
        solution = f"{equation} = {answer}."
        question = f"{row.text('Body').strip()} {row.text('Question').strip()}"
        fields = {"question": question, "annotated": solution, "solution": solution, "answer": answer}
        return Example(fields, answer, row.place)

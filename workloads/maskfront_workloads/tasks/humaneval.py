"""HumanEval: Python functions to complete from a signature and a docstring (Chen et al., 2021)."""

from collections.abc import Sequence

from maskfront.tasks import Published, Row, read_table
from maskfront_workloads.tasks import papers
from maskfront_workloads.tasks.coding import Coding, Problem
from maskfront_workloads.tasks.layout import Example, Layout

_PLAIN = Layout("{question}", "{solution}")
_FENCED = "\n```python\n{question}{solution}```"
_CHAT = {
    "harness": _PLAIN,
    "opencompass": Layout("Finish this Python code:\n{question}", _FENCED, turns=True),
    "dream": Layout(
        "Solve this problem so that its tests pass:\n```\n{question}```",
        _FENCED,
        prefill="The finished function:\n```python\n{question}\n",
        turns=True,
    ),
}
_HARNESS_STOPS = ("\nclass", "\ndef", "\n#", "\nif", "\nprint")

_ITEMS = 164
_PUBLISHED = (
    Published(
        papers.LLADA_BASE,
        {"protocol": "harness", "grading": "published"},
        papers.llada(256),
        0.329,
        _ITEMS,
        papers.LLADA,
    ),
    Published(
        papers.LLADA_INSTRUCT,
        {"protocol": "opencompass", "grading": "published"},
        papers.llada(512, forbid_eos=True),
        0.470,
        _ITEMS,
        f"{papers.LLADA_OPENCOMPASS} {papers.OWN_WORDING}",
    ),
    Published(
        papers.DREAM_BASE,
        {"protocol": "dream", "grading": "published"},
        papers.dream(512, temperature=0.2),
        0.579,
        _ITEMS,
        papers.DREAM,
    ),
    Published(
        papers.DREAM_INSTRUCT,
        {"protocol": "dream", "grading": "published"},
        papers.dream(768, temperature=0.1, top_p=0.9),
        0.555,
        _ITEMS,
        f"{papers.DREAM} {papers.OWN_WORDING}",
    ),
)


class HumanEval(Coding):
    hub = "openai/openai_humaneval"
    hub_has_train = False
    published = _PUBLISHED

    @property
    def stops(self) -> Sequence[str]:
        return () if self.protocol == "dream" else _HARNESS_STOPS

    def layout(self, *, chat: bool) -> Layout:
        return _CHAT[self.protocol or "opencompass"] if chat else _PLAIN

    def rows(self, source: str, split: str) -> list[Row]:
        return read_table(source, ["prompt", "entry_point", "test", "canonical_solution"], split=split)

    def example(self, row: Row) -> Example:
        reference = {column: row.text(column) for column in ("prompt", "entry_point", "test")}
        reference["solution"] = row.text("canonical_solution")
        Problem.of(reference, row.place)
        return Example(
            {"question": reference["prompt"], "solution": reference["solution"]}, reference, row.place
        )

"""MBPP: short Python tasks, each stated in a sentence and a few asserts (Austin et al., 2021)."""

from collections.abc import Sequence
from random import Random
from typing import Literal

from maskfront.tasks import Published, Row, read_table
from maskfront_workloads.tasks import papers
from maskfront_workloads.tasks.coding import Coding
from maskfront_workloads.tasks.layout import Example, Layout

_TEST_IDS = {str(number) for number in range(11, 511)}
_SHOT_IDS = ("2", "3", "4")

_REQUEST = "Write Python for this task: {question}"
_LAYOUTS = {
    "harness": Layout(f"{_REQUEST}\n[BEGIN]\n", "{solution}\n[DONE]", shots=3),
    "opencompass": Layout(
        f"{_REQUEST}\n", "[BEGIN]\n{solution}\n[DONE]", shots=3, prefill="[BEGIN]\n", turns=True
    ),
    "dream": Layout(
        f"{_REQUEST}\n",
        "```python\n{solution}\n```",
        prefill="The finished function:\n```python\n",
        turns=True,
    ),
}

_ITEMS = 500
_HARNESS = {"protocol": "harness", "shots": 3, "grading": "published"}
_PUBLISHED = (
    Published(
        papers.LLADA_BASE, _HARNESS, papers.llada(256), 0.402, _ITEMS, f"{papers.LLADA} {papers.OWN_WORDING}"
    ),
    Published(
        papers.LLADA_INSTRUCT,
        {"protocol": "opencompass", "shots": 3, "grading": "published"},
        papers.llada(256, defer_eos=True),
        0.396,
        _ITEMS,
        f"{papers.LLADA_OPENCOMPASS} {papers.OWN_WORDING}",
    ),
    Published(
        papers.DREAM_BASE,
        _HARNESS,
        papers.dream(512, temperature=0.2),
        0.562,
        _ITEMS,
        f"{papers.DREAM} {papers.OWN_WORDING}",
    ),
    Published(
        papers.DREAM_INSTRUCT,
        {"protocol": "dream", "shots": 0, "grading": "published"},
        papers.dream(1024, temperature=0.1, top_p=0.9),
        0.588,
        _ITEMS,
        f"{papers.DREAM} {papers.OWN_WORDING}",
    ),
)


class Mbpp(Coding):
    subset: Literal["full", "sanitized"] = "full"
    """Which to take from the hub. A file of either kind is read as it is."""

    hub = "google-research-datasets/mbpp"
    published = _PUBLISHED

    @property
    def length(self) -> int:
        return 256

    def layout(self, *, chat: bool) -> Layout:
        return _LAYOUTS[self.protocol or ("opencompass" if chat else "harness")]

    def rows(self, source: str, split: str) -> list[Row]:
        parts = ("prompt", "validation", "train") if (source, split) == (self.hub, "train") else (split,)
        return [
            row
            for part in parts
            for row in read_table(
                source,
                ["task_id", "text", "code", "test_list"],
                optional=["test_setup_code", "test_imports"],
                aliases={"text": ["prompt"]},
                config=self.subset,
                split=part,
            )
        ]

    def example(self, row: Row) -> Example:
        asserts, solution = row.texts("test_list"), row.text("code")
        extras = (column for column in ("test_imports", "test_setup_code") if not row.is_empty(column))
        setup = [line for column in extras for line in row.texts(column)]
        question = "\n".join([f"{row.text('text')} It has to pass these tests:\n", *asserts[:3]])
        fields = {"question": question, "solution": solution, "id": row.text("task_id")}
        return Example(fields, {"test": "\n".join(setup + asserts), "solution": solution}, row.place)

    def splits(self, seed: int) -> tuple[list[Example], list[Example]]:
        """The authors' file holds every split, and tells them apart by task id."""
        listed, train = super().splits(seed)
        test = [example for example in listed if example.fields["id"] in _TEST_IDS]
        if not test:
            return listed, train
        return test, [example for example in listed if example.fields["id"] not in _TEST_IDS] + train

    def choose_shots(self, candidates: Sequence[Example], count: int, rng: Random) -> list[Example]:
        """The authors' three come first, where the data has them."""
        usual = [example for example in candidates if example.fields["id"] in _SHOT_IDS][:count]
        return usual + rng.sample([each for each in candidates if each not in usual], count - len(usual))

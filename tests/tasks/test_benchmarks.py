"""What every public benchmark promises."""

import json
import subprocess
import sys
from random import Random

import pytest

from maskfront.errors import UserError
from maskfront.methods import Recipe
from maskfront.tasks import Item
from maskfront.tasks.task import task_class
from tests.benchmark_data import data_file, graded

pytestmark = pytest.mark.slow


def row(name, n):
    code = f"def add{n}(x):\n    return x + {n}"
    return {
        "gsm8k": {"question": f"Twice {n}?", "answer": f"It is <<2*{n}={2 * n}>>{2 * n}.\n#### {2 * n}"},
        "svamp": {
            "Body": f"Al has {n}.",
            "Question": "Twice?",
            "Equation": f"2.0 * {n}.0",
            "Answer": 2.0 * n,
        },
        "math500": {"problem": f"Halve {n}.", "solution": f"It is $\\boxed{{\\frac{{{n}}}{{2}}}}$."},
        "humaneval": {
            "prompt": f'def add{n}(x):\n    """Add {n}."""\n',
            "entry_point": f"add{n}",
            "canonical_solution": f"    return x + {n}\n",
            "test": f"def check(f):\n    assert f(0) == {n}",
        },
        "mbpp": {"task_id": n, "text": f"Add {n}.", "code": code, "test_list": [f"assert add{n}(0) == {n}"]},
        "countdown": {"input": f"{n},2,3", "output": str(n + 6)},
        "sudoku": {"Puzzle": "0" * n + "1234341221434321"[n:], "Solution": "1234341221434321"},
        "nq_open": {"question": f"what follows {n}", "answer": [str(n + 1), "the next"]},
    }["math500" if name == "minerva_math" else name]


FILES = {
    "gsm8k": ("gsm8k/test.jsonl", 1319 - 5, 0),
    "svamp": ("svamp/SVAMP.json", 1000 - 5, 0),
    "math500": ("math500/test.jsonl", 500 - 4, 0),
    "minerva_math": ("math500/test.jsonl", 500 - 4, 0),
    "humaneval": ("humaneval/HumanEval.jsonl.gz", 164, 0),
    "mbpp": ("mbpp/mbpp.jsonl", 500, 474 - 3),
    "countdown": ("countdown/countdown_cd3_test.jsonl", 256 - 8, 0),
    "sudoku": ("sudoku/4x4_test_sudoku.csv", 500 - 8, 0),
    "nq_open": ("nq_open/dev_first500.jsonl", 500 - 5, 0),
}
PROTOCOLS = {
    "gsm8k": ["harness", "cot", "opencompass", "d1"],
    "svamp": ["harness", "cot", "opencompass", "d1"],
    "math500": ["harness", "opencompass", "d1"],
    "humaneval": ["harness", "opencompass", "dream"],
    "mbpp": ["harness", "opencompass", "dream"],
    "countdown": ["plain", "d1"],
    "sudoku": ["plain", "d1"],
}


def task(name, **settings):
    consent = {"allow_code_execution": True} if name in ("humaneval", "mbpp") else {}
    return task_class(name)(**consent, **settings)


@pytest.fixture
def written(tmp_path):
    def write(name, numbers=range(1, 11)):
        path = tmp_path / f"{name}{numbers[0]}.jsonl"
        path.write_text("\n".join(json.dumps(row(name, n)) for n in numbers))
        return str(path)

    return write


def qualities(chosen, items, outputs):
    return [score["quality"] for score in chosen.scorer().score(items, outputs)]


@pytest.mark.parametrize("name", FILES)
def test_the_ideal_output_scores_full_marks_and_an_empty_one_is_unreadable(name, written):
    chosen = task(name, data=written(name))
    item = chosen.load(chat=False, seed=0).test[0]
    ideal, empty = chosen.scorer().score([item, item], [chosen.ideal_output(item), ""])
    assert (ideal["quality"], ideal["unreadable"]) == (1, 0)
    assert (empty["quality"], empty["unreadable"]) == (0, 1)
    assert chosen.metrics.keys() <= ideal.keys()
    assert json.loads(json.dumps(item.reference)) == item.reference


@pytest.mark.parametrize(("name", "protocol"), [(n, p) for n, each in PROTOCOLS.items() for p in each])
def test_a_shot_is_written_the_way_that_the_scorer_reads(name, protocol, written):
    chosen = task(name, data=written(name), protocol=protocol)
    asked, *others = chosen.splits(0)[0]
    (shot,) = chosen.choose_shots(others, 1, Random(0))
    layout = chosen.layout(chat=True)
    prompt = layout.item(asked, [shot], chat=True).prompt
    answer = layout.answer.format_map(shot.fields)
    assert [turn["role"] for turn in prompt] == (["user", "assistant", "user"] if layout.turns else ["user"])
    assert answer.strip() in prompt[-2 if layout.turns else 0]["content"]
    assert qualities(chosen, [Item("", shot.reference)], [answer]) == [1]


@pytest.mark.parametrize("seed", range(3))
def test_shots_from_the_test_file_are_not_items(seed, written):
    pools = task("gsm8k", data=written("gsm8k"), shots=3).load(chat=False, seed=seed)
    asked = [item.prompt.split("\n\n")[-1] for item in pools.test]
    assert len(asked) == 7
    assert not pools.train
    assert not any(question in pools.test[0].prompt.rpartition("\n\n")[0] for question in asked)


def test_shots_come_from_the_training_file_and_follow_the_seed(written):
    chosen = task("gsm8k", data=written("gsm8k"), train_data=written("gsm8k", range(20, 40)))
    pools = chosen.load(chat=False, seed=0)
    assert (len(pools.test), len(pools.train)) == (10, 15)
    assert pools == chosen.load(chat=False, seed=0) != chosen.load(chat=False, seed=1)


def test_a_file_too_small_for_its_shots_is_refused(written):
    with pytest.raises(UserError, match=r"5 different test items are too few.*`shots`"):
        task("gsm8k", data=written("gsm8k", range(5))).load(chat=False, seed=0)


@pytest.mark.parametrize(
    ("name", "dataset", "splits", "has_train"),
    [
        ("gsm8k", "openai/gsm8k", {"test", "train"}, True),
        ("svamp", "ChilleD/SVAMP", {"test", "train"}, False),
        ("math500", "HuggingFaceH4/MATH-500", {"test"}, True),
        ("minerva_math", "EleutherAI/hendrycks_math", {"test", "train"}, True),
        ("humaneval", "openai/openai_humaneval", {"test"}, False),
        ("mbpp", "google-research-datasets/mbpp", {"test", "train", "validation", "prompt"}, True),
        ("nq_open", "google-research-datasets/nq_open", {"validation", "train"}, True),
    ],
)
def test_without_data_a_benchmark_asks_the_hub(name, dataset, splits, has_train, monkeypatch):
    import datasets

    asked = []

    def load_dataset(source, config, split):
        asked.append((source, split))
        return datasets.Dataset.from_list([row(name, 20 * len(asked) + n) for n in range(10)])

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    pools = task(name).load(chat=True, seed=0)
    assert {split for source, split in asked if source == dataset} == splits
    assert pools.test
    assert bool(pools.train) == has_train


@pytest.mark.parametrize("name", FILES)
def test_a_malformed_reference_is_blamed_on_its_place(name):
    scorer = task(name).scorer()
    for reference in (None, "", True, [], {"unknown": 1}):
        with pytest.raises(UserError, match=r"outputs.jsonl, line 3: the reference should be"):
            scorer.score([Item("", reference, place="outputs.jsonl, line 3")], ["1"])


@pytest.mark.parametrize("name", ["gsm8k", "math500", "minerva_math", "humaneval", "mbpp"])
def test_published_protocols_are_valid(name, written):
    assert task_class(name).published
    for published in task_class(name).published:
        chosen = task(name, data=written(name), **published.settings)
        assert (chosen.protocol, chosen.grading) == (published.settings["protocol"], "published")
        item = chosen.load(chat=False, seed=0).test[0]
        assert qualities(chosen, [item, item], [chosen.ideal_output(item), ""]) == [1, 0]
        assert Recipe.model_validate(published.recipe).conflict() is None
        assert 0 < published.quality < 1


def test_the_benchmarks_import_nothing_heavy():
    program = (
        "import sys; from maskfront.tasks.task import task_class\n"
        f"for name in {[*FILES, 'judge']}: task_class(name)\n"
        "print({'torch', 'sympy', 'datasets', 'transformers'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


@pytest.mark.parametrize("name", FILES)
def test_the_real_files_load_and_their_ideal_outputs_pass(name):
    file, *sizes = FILES[name]
    chosen = task(name, data=data_file(file))
    pools = chosen.load(chat=False, seed=0)
    assert [len(pools.test), len(pools.train)] == sizes
    items = pools.test[:: 40 if name in ("humaneval", "mbpp") else 1]
    assert set(qualities(chosen, items, [chosen.ideal_output(item) for item in items])) == {1}


@pytest.mark.parametrize(
    ("name", "file", "stride", "only_ours"),
    [
        ("gsm8k", "gsm8k_llada_d1", 1, 9),
        ("gsm8k", "gsm8k_gpt3", 1, 0),
        ("math500", "math500_llada_d1", 1, 12),
        ("math500", "math_qwen", 1, 0),
        ("countdown", "countdown_llada_d1", 1, 0),
        ("humaneval", "humaneval_gpt4", 6, 0),
        ("mbpp", "mbpp_typed_gpt4", 20, 1),
    ],
)
def test_scorers_pass_what_other_peoples_passed(name, file, stride, only_ours):
    rows = graded(file)[::stride]
    ours = qualities(task(name), [Item("", r["reference"]) for r in rows], [r["output"] for r in rows])
    assert [r["id"] for r, quality in zip(rows, ours, strict=True) if r["correct"] and not quality] == []
    assert sum(ours) - sum(r["correct"] for r in rows) == only_ours

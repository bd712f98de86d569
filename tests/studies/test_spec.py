import pytest

import maskfront
from maskfront.backbones.description import describe
from maskfront.config.spec import Spec, shipped_specs
from maskfront.errors import UserError
from maskfront.search.by_method import by_method
from maskfront.studies.spec import read_sweep_or_study
from tests.commands import assert_refused, run

STUDY = """\
model:
  - tiny
  - name: tiny-block
    as: blocks
    with: {task: [chains], items: {holdout: 7}, baseline: null}
task:
  - {name: puzzles, kinds: [sudoku]}
  - {name: puzzles, kinds: [shuffle], with: {items: {search: 5}}}
seed: [3, 4]
items: {search: 9, holdout: 11}
baseline: {length: 16}
"""
FIGURE = "{model: blocks, task: chains, method: baseline, quality: 0.5}"


@pytest.fixture
def file(tmp_path):
    (tmp_path / "my study.yaml").write_text(STUDY)
    return tmp_path / "my study.yaml"


def test_lists_give_a_sweep_for_each_combination_with_its_own_keys(file):
    cells = read_sweep_or_study(file).cells
    assert [(c.model, c.task, c.spec.seed, c.spec.items.search, c.spec.items.holdout) for c in cells] == [
        ("tiny", "puzzles sudoku", 3, 9, 11),
        ("tiny", "puzzles shuffle", 3, 5, 11),
        ("tiny", "puzzles sudoku", 4, 9, 11),
        ("tiny", "puzzles shuffle", 4, 5, 11),
        ("blocks", "chains", 3, 9, 7),
        ("blocks", "chains", 4, 9, 7),
    ]
    assert [cell.spec.baseline_recipe().length for cell in cells[-3:]] == [16, 64, 64]


def test_set_wins_over_with_and_reaches_the_tasks_that_have_the_key(file):
    overrides = ["items.search=2", "task.shots=1", "task.puzzles sudoku.count=50", "seed=0"]
    sudoku, shuffle, chains = (cell.spec for cell in read_sweep_or_study(file, overrides).cells)
    assert {spec.items.search for spec in (sudoku, shuffle, chains)} == {2}
    assert (sudoku.task.count, shuffle.task.count, chains.task.shots) == (50, 6000, 1)


def test_a_sweep_becomes_a_study_by_set_and_is_none_without_a_list():
    assert isinstance(read_sweep_or_study("demo", ["task.count=900"]), Spec)
    cells = read_sweep_or_study("demo", ["task.count=900", "seed=[1, 2]"]).cells
    assert [(cell.spec.seed, cell.spec.task.count) for cell in cells] == [(1, 900), (2, 900)]


@pytest.mark.parametrize(
    ("old", "new", "phrases"),
    [
        ("kinds: [shuffle]", "kind: [shuffle]", ["line 8", "task.kind", "Did you mean 'kinds'"]),
        ("search: 5", "serach: 5", ["line 8", "items.serach"]),
        ("[chains]", "[chain]", ["line 5", "Did you mean 'chains'"]),
        ("[3, 4]", "[3, 3]", ["line 9", "given twice"]),
        ("[3, 4]", "[3, -1]", ["line 9", "seed"]),
        ("[3, 4]", "[]", ["line 9", "empty"]),
        ("as: blocks", "as: tiny", ["line 3", "tell them apart"]),
        ("as: blocks", "dtype: float32", ["line 4", "Move it under `with`"]),
        ("baseline: null", "seed: 1", ["line 5", "with.seed"]),
        ("model:", "models:", ["line 1", "Did you mean 'model'"]),
        ("seed:", f"study: {{paper: {{source: x, figures: [{FIGURE}, {FIGURE}]}}}}\nseed:", ["figures.1"]),
        ("seed:", "study: {transfers: true}\nseed:", ["line 9", "Did you mean 'transfer'"]),
        ("seed:", "study: {transfer: true}\nrecommend: best\nseed:", ["line 9", "recommend: fastest"]),
    ],
)
def test_a_mistake_is_refused_with_its_line(file, old, new, phrases):
    file.write_text(STUDY.replace(old, new))
    assert_refused(run("sweep", file), "my study.yaml", *phrases)


def test_a_setting_that_no_task_has_is_refused(file):
    assert_refused(run("sweep", file, "--set", "task.shot=1"), "--set task.shot=1", "Did you mean 'shots'")


def test_what_takes_one_sweep_refuses_a_study(file):
    with pytest.raises(UserError, match="line 1: model: this makes a study"):
        maskfront.open_sweep(file)


@pytest.mark.parametrize("name", shipped_specs("studies"))
@pytest.mark.filterwarnings("error")
def test_a_shipped_study_has_a_twin_and_quotes_only_what_it_runs(name):
    study = read_sweep_or_study(name)
    assert {name.removesuffix("-small"), name.removesuffix("-small") + "-small"} <= shipped_specs(
        "studies"
    ).keys()
    assert bool(study.settings.paper) != name.endswith("-small")
    methods = {"baseline", *by_method(study.cells[0].spec.search_space(), describe("tiny").info, [])}
    assert len(methods) > 3
    assert (
        {figure.method for figure in study.settings.paper.figures} <= methods
        if study.settings.paper
        else True
    )

import json
from decimal import Decimal

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskfront.config.settings import read_yaml
from maskfront.errors import UserError
from maskfront.tasks import Item
from maskfront_workloads.tasks import answers
from maskfront_workloads.tasks.own_data import F1, ExactMatch, Function, Number, Pattern


@pytest.fixture
def save(tmp_path):
    def write(contents, name="items.csv"):
        (tmp_path / name).write_text(contents, encoding="utf-8")
        return str(tmp_path / name)

    return write


def items(task):
    return task.load(chat=False, seed=0).test


def score(task, reference, output):
    (marks,) = task.scorer().score([Item("Why?", reference, place="items.csv, line 2")], [output])
    return marks


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("First 3, then $1,234.50.", "1234.5"),
        ("it fell to -7 degrees", "-7"),
        ("\N{MINUS SIGN}7", "-7"),
        ("10-4", "4"),
        ("about .5", "0.5"),
        ("wait...5", "5"),
        ("1,2,300", "300"),
        (r"\boxed{12{,}000}", "12000"),
        ("2.5e-3", "0.0025"),
        ("none", None),
    ],
)
def test_the_last_number_is_found_in_running_text(text, number):
    assert answers.last_number(text) == (number and Decimal(number))


@pytest.mark.parametrize("text", ["1,5", "0,125", "3 or 4", "1/2", "nan", ""])
def test_text_that_is_not_one_number_does_not_parse(text):
    assert answers.parse_number(text) is None


@given(st.decimals(-(10**9), 10**9, places=2))
def test_numbers_survive_grouping(number):
    assert answers.parse_number(f"{number:,f}") == answers.last_number(f"So 3 gives {number:,f}.") == number


def test_the_earliest_stop_string_cuts():
    assert answers.cut("a;b\nc", ["\n", ";", ""]) == "a"


@pytest.mark.parametrize(
    ("task", "reference", "output", "quality"),
    [
        (ExactMatch(), ["007"], " 007\n", 1),
        (ExactMatch(), ["007"], "7", 0),
        (ExactMatch(), ["-5"], "5", 0),
        (ExactMatch(), ["Paris"], "paris", 0),
        (ExactMatch(), 7, "7", 1),
        (ExactMatch(), ["NYC", "New York"], "New York", 1),
        (ExactMatch(), ["l\u2019e\u0301te\u0301"], "l'été", 1),
        (ExactMatch(ignore_case=True), ["Paris"], "PARIS", 1),
        (ExactMatch(normalise=True), ["Eiffel Tower"], "the  Eiffel tower.", 1),
        (ExactMatch(normalise=True), ["A"], "the", 0),
        (ExactMatch(stop="\n"), ["Paris"], "Paris\nQ: And Spain?", 1),
        (F1(), ["red fox", "dog"], "The quick red fox", 0.8),
        (F1(), ["fox"], "fox fox fox", 0.5),
        (F1(), ["fox"], "?", 0),
        (Number(), ["1200"], "3 lots make $1,200.00.", 1),
        (Number(), ["1200"], "1200, or 3", 0),
        (Number(tolerance=0.1), ["0.3"], "0.4", 1),
        (Number(relative_tolerance=0.01), ["-200"], "-202", 1),
        (Number(relative_tolerance=0.01), ["-200"], "-203", 0),
        (Pattern(pattern=r"\((\w)\)"), ["B"], "Not (A) but (B).", 1),
        (Pattern(pattern=r"\((\w)\)"), ["A"], "Not (A) but (B).", 0),
        (Pattern(pattern="yes|no", ignore_case=True), ["yes"], "Yes!", 1),
        (Pattern(pattern=r"^\d{4}$"), None, "1066", 1),
        (Pattern(), ["colou?r"], "a color", 1),
        (Pattern(), ["colou?r"], "a collar", 0),
    ],
)
def test_outputs_get_their_marks(task, reference, output, quality):
    assert score(task, reference, output) == {"quality": pytest.approx(quality), "unreadable": 0}


@pytest.mark.parametrize(
    ("task", "output"),
    [(ExactMatch(), " "), (F1(), ""), (Number(), "five"), (Pattern(pattern=r"\d*"), "five"), (Pattern(), "")],
)
def test_an_output_without_an_answer_is_unreadable(task, output):
    assert score(task, ["5"], output) == {"quality": 0, "unreadable": 1}


@pytest.mark.parametrize("kind", [ExactMatch, F1, Number])
def test_ideal_outputs_get_full_marks(save, kind):
    task = kind(
        data=save('{"question": "a", "target": 1e3}\n{"question": "b", "target": ["-2", 3]}', "a.jsonl")
    )
    loaded = items(task)
    marks = task.scorer().score(loaded, [task.ideal_output(item) for item in loaded])
    assert [mark["quality"] for mark in marks] == [1, 1]


def test_named_columns_and_training_items(save):
    test, train = save("q,a,answer\nCity?,NYC | New York,x\n"), save("q,a\nAgent?,007\n", "train.csv")
    task = ExactMatch(data=test, train_data=train, prompt_column="Q", answer_column="a", answer_separator="|")
    pools = task.load(chat=False, seed=0)
    assert pools.test == [Item("City?", ["NYC", "New York"], place="items.csv, line 2")]
    assert pools.train == [Item("Agent?", ["007"], place="train.csv, line 2")]


def test_a_template_expands_once_and_only_to_columns(save):
    data = save("topic,a.b,label\n{label} \\1,dot,secret\n")
    (item,) = items(ExactMatch(data=data, template="{{{Topic}}} {a.b}"))
    assert (item.prompt, item.reference) == ("{{label} \\1} dot", ["secret"])
    with pytest.raises(UserError, match=r"no column 'topic\.__class__'"):
        items(ExactMatch(data=data, template="{topic.__class__}"))


def test_an_empty_template_field_is_announced(save):
    task = ExactMatch(data=save("instruction,input,output\nGreet,,Hi\n"), template="{instruction}: {input}")
    with pytest.warns(UserWarning, match="line 2: 'input' is empty, in 1 of 1 rows"):
        assert items(task)[0].prompt == "Greet: "


def test_a_prompt_may_be_chat_messages(save):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Agent?"}]
    assert (
        items(F1(data=save(json.dumps({"messages": messages, "answer": 7}), "a.json")))[0].prompt == messages
    )
    messages.append({"role": "assistant", "content": "7"})
    with pytest.raises(UserError, match="end with a reply"):
        items(F1(data=save(json.dumps({"messages": messages, "answer": 7}), "a.json")))


def test_a_decimal_comma_is_never_guessed(save):
    data = save("prompt;answer\na;1,250\nb;1.000,5\n")
    assert [item.reference for item in items(Number(data=data, decimal_mark=","))] == [["1.250"], ["1000.5"]]
    with (
        pytest.warns(UserWarning, match="line 2: the comma in '1,250'"),
        pytest.raises(UserError, match=r"line 3: the answer '1\.000,5' is not a number"),
    ):
        items(Number(data=data))


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        (ExactMatch, {"template": "{q}", "prompt_column": "q"}, "not both"),
        (ExactMatch, {"template": "Say it."}, "names no column"),
        (ExactMatch, {"template": '{q} as {"a": 1}'}, "Write plain braces twice"),
        (ExactMatch, {"template": "{q} {Answer}"}, "would show the model"),
        (ExactMatch, {"data": __file__, "split": "test"}, "a file has no splits"),
        (Pattern, {"pattern": "(a"}, "not a regular expression"),
        (Function, {"function": "marks.py"}, "file.py:function"),
    ],
)
def test_settings_that_cannot_work_are_refused(kind, settings, message):
    with pytest.raises(pydantic.ValidationError, match=message):
        kind(**settings)


def test_a_function_beside_the_spec_marks_outputs(save, tmp_path, capsys):
    save(
        "def mark(output, answer, prompt):\n    print(prompt)\n    return len(output) / answer['most']\n",
        "m.py",
    )
    save('{"prompt": "Go", "answer": {"most": 4}}', "a.jsonl")
    save("{data: a.jsonl, function: 'm.py:mark', stop: .}", "task.yaml")
    task = read_yaml(tmp_path / "task.yaml").parse_as(Function)
    assert task.scorer().score(items(task), ["abc.d"])[0]["quality"] == 0.75
    assert capsys.readouterr() == ("", "Go\n")


def test_a_function_may_come_from_a_module():
    assert score(Function(function="operator:contains"), "b", "abc") == {"quality": 1}


def test_editing_the_function_changes_the_scorer_and_its_source(save):
    task = Function(function=save("def mark(output, answer): return 0", "m.py") + ":mark")
    source = task.scorer_source()
    assert score(task, None, "a")["quality"] == 0
    save("def mark(output, answer): return 1", "m.py")
    assert score(task, None, "a")["quality"] == 1
    assert task.scorer_source() != source


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def marks(output, answer): ...", "no function 'mark'. Did you mean 'marks'"),
        ("def mark(output): ...", r"function of \(output, answer\)"),
        ("def mark(:", "cannot import .*SyntaxError"),
        ("def mark(output, answer):\n    return 1 / 0", "items.csv, line 2: .*ZeroDivisionError on line 2"),
        ("def mark(output, answer): raise SystemExit", "SystemExit"),
        ("def mark(output, answer): return 80", "returned 80"),
        ("def mark(output, answer): return float('nan')", "returned nan"),
        ("def mark(output, answer): ...", "returned None"),
    ],
)
def test_a_faulty_function_is_named_with_its_fault(save, code, message):
    with pytest.raises(UserError, match=message):
        score(Function(function=save(code, "m.py") + ":mark"), None, "a")

from pathlib import Path

import pytest

from maskfront.errors import UserError
from maskfront.tasks import Item
from maskfront_workloads.tasks.multiple_choice import MultipleChoice

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CITIES = ["Oslo", "Lima", "Rome"]
LISTED = "Peru?\nA. Oslo\nB. Lima\nC. Rome"
PROMPT = f"{LISTED}\nReply with the letter of the right option.\nAnswer:"


def load(data, **settings):
    return MultipleChoice(data=str(data), **settings).load(chat=False, seed=0).test


def letters(data, **settings):
    return "".join(letter for item in load(data, **settings) for letter in item.reference["letters"])


def test_prompts_list_the_options():
    with pytest.warns(UserWarning, match="counting from 0, so 1 is option B"):
        items = load(Path(__file__).with_name("cases") / "items" / "choices.jsonl")
    assert items[0].prompt == f"Capital of {PROMPT}"
    assert [item.reference["letters"] for item in items] == [["B"]] * 6


@pytest.mark.parametrize(
    ("columns", "settings"),
    [
        ({"options": CITIES, "answer": "b"}, {}),
        ({"options": repr(CITIES), "answer": "lima"}, {}),
        ({"options": ["A) Oslo", "B) Lima", "C) Rome"], "answer": "B) Lima"}, {}),
        ({"options": dict(zip("ABC", CITIES, strict=True)), "answer": "(B)"}, {}),
        ({"choices": {"text": CITIES, "label": ["1", "2", "3"]}, "answerKey": "2"}, {}),
        ({**dict(zip("ABC", CITIES, strict=True)), "D": "", "answer": "B"}, {}),
        ({"option_1": "Oslo", "option_2": "Lima", "option_3": "Rome", "answer": 2}, {}),
        ({**dict(zip("xyz", CITIES, strict=True)), "answer": "Lima"}, {"choices": ["x", "y", "z"]}),
        ({"more": {"cities": CITIES}, "answer": 2}, {"choices": "more.cities", "answer_format": "from_1"}),
    ],
)
def test_options_and_answers_come_in_many_forms(jsonl, columns, settings):
    (item,) = load(jsonl({"question": "Peru?", **columns}), **settings)
    assert (item.prompt, item.reference) == (PROMPT, {"letters": ["B"], "options": CITIES})


def test_the_question_or_the_template_may_place_the_options(jsonl):
    (own,) = load(jsonl({"question": LISTED, "answer": "Lima"}))
    (placed,) = load(jsonl({"q": "Peru?", "options": CITIES, "answer": "B"}), template="{q}\n{choices}")
    assert (own.prompt, own.reference) == (placed.prompt, placed.reference)
    assert own.prompt == LISTED


def test_the_whole_table_decides_how_answers_count(jsonl):
    def table(options, *answers):
        return jsonl(*({"question": "Which?", "choices": options, "answer": one} for one in answers))

    assert letters(table(CITIES, 1, 0)) == "BA"
    assert letters(table(CITIES, 1, 3)) == "AC"
    assert letters(table(CITIES, "B", "Rome")) == "BC"
    assert letters(table([2, 1, 0], 2), answer_format="text") == "A"
    with pytest.raises(UserError, match=r"line 1: .* two ways. Set `answer_format`"):
        load(table([2, 1, 0], 2))
    with pytest.raises(UserError, match="line 2: the answer 'D' names none of the 3 options"):
        load(table(CITIES, "A", "D"))


def test_an_options_text_matches_however_its_accents_and_apostrophes_were_saved(jsonl):
    saved, typed = "Co\u0302te d\u2019Ivoire", "C\u00f4te d'Ivoire"
    (item,) = load(jsonl({"question": "Which?", "choices": ["Peru", saved], "answer": typed}))
    assert MultipleChoice().mark(item, f"I think of {typed} here") == 1


@pytest.mark.parametrize(
    ("output", "mark"), [("The answer is 3/4", None), ("So it is 3.", 1), ("The answer is not given", 0)]
)
def test_an_option_is_read_whole(output, mark):
    item = Item("?", {"letters": ["A"], "options": ["3", "given", "not given"]})
    assert MultipleChoice().mark(item, output) == mark


@pytest.mark.parametrize("column", ["Correct Answer", "correct_option", "AnswerKey"])
def test_the_answer_column_may_be_headed_as_in_a_spreadsheet(jsonl, column):
    (item,) = load(jsonl({"Question": "Peru?", "Option A": "Oslo", "Option B": "Lima", column: "B"}))
    assert item.reference["letters"] == ["B"]


def test_a_row_without_options_is_refused(jsonl):
    with pytest.raises(UserError, match="line 1: no options were found"):
        load(jsonl({"question": "Peru?", "answer": "B"}))


def test_shots_and_the_servers_template_have_the_options_too(jsonl):
    rows = ({"question": name, "choices": CITIES, "answer": "B"} for name in ("Peru?", "Inca?"))
    task = MultipleChoice(data=jsonl(*rows), shots=1)
    (item,) = task.load(chat=False, seed=0).test
    assert item.prompt.count("C. Rome") == 2
    assert "Answer: B\n\n" in item.prompt
    assert task.prompt_template(chat=False, seed=0).can_give(item.prompt, chat=False)


@pytest.mark.parametrize(
    ("output", "chosen"),
    [
        ("C", "C"),
        (" c.", "C"),
        ("**(C)** tin", "C"),
        ("Tin", "C"),
        ("Answer: Because tin melts, C", "C"),
        ("A metal that melts early is tin.", "C"),
        ("A is too hard, and so is B. The answer is C.", "C"),
        ("The answer is A. No, wait: the answer is C, not A.", "C"),
        (r"So \boxed{\text{C}}", "C"),
        ("C. tin, since iron is harder", "C"),
        ("B\n\nQuestion: Which?\nAnswer: C", "B"),
        ("It is cast iron", "B"),
        ("A", "A"),
        ("Not A, so C", "C"),
        ("Answer: C\nThe answer is not A, because iron is hard.", "C"),
        ("<think>The answer is A. Or B?</think>\n\nC", "C"),
        ("<think>The answer is C.</think>\n", "C"),
        ("The answer is not A.", None),
        ("It can't be (B)", None),
        ("It is not tin", None),
        ("A is wrong.", None),
        ("Tin isn't correct", None),
        ("(A) is incorrect, and C is right", "C"),
        ("It is not A or B", None),
        ("A or C", None),
        ("The answer is A or C.", None),
        ("A. iron\nB. cast iron\nC. tin", None),
        ("D", None),
        ("", None),
    ],
)
def test_the_one_option_that_an_output_chooses_is_marked(output, chosen):
    items = [Item("?", {"letters": [one], "options": ["iron", "cast iron", "tin"]}) for one in "ABC"]
    expected = [{"quality": one == chosen, "unreadable": chosen is None} for one in "ABC"]
    assert MultipleChoice().scorer().score(items, [output] * 3) == expected

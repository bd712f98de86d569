"""The layouts that users' files of items come in. Any warning that a test does not expect fails it."""

import csv
import datetime
import json
import zipfile
from pathlib import Path

import openpyxl
import pyarrow.parquet
import pytest

from maskfront.errors import UserError
from maskfront.tasks.tables import limits
from maskfront_workloads.tasks.own_data import ExactMatch, Number, Pattern

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ITEMS = Path(__file__).with_name("cases") / "items"
CAPITALS = {
    "Peru": "Lima",
    "Chile": "Santiago",
    "Kenya": "Nairobi",
    "Nepal": "Kathmandu",
    "Ghana": "Accra",
    "Cuba": "Havana",
}


def says(role, content):
    return {"role": role, "content": content}


SYSTEM, ASK, REPLY = says("system", "Be brief."), says("user", "Peru?"), says("assistant", "Lima")


def read(data, kind=ExactMatch, **settings):
    items = kind(data=str(data), **settings).load(chat=True, seed=0).test
    return [(item.prompt, item.reference) for item in items]


@pytest.mark.parametrize("name", ["finetune.jsonl", "sharegpt.jsonl"])
def test_the_last_reply_of_a_conversation_is_its_answer(name):
    expected = [([says("user", f"Capital of {country}?")], [city]) for country, city in CAPITALS.items()]
    assert read(ITEMS / name) == expected


@pytest.mark.parametrize(
    ("row", "prompt"),
    [
        ({"messages": [SYSTEM, ASK, REPLY, ASK, {**REPLY, "weight": 1}]}, [SYSTEM, ASK, REPLY, ASK]),
        ({"messages": [says("developer", "Be brief."), ASK, REPLY]}, [SYSTEM, ASK]),
        (
            {"messages": [says("user", [{"type": "text", "text": text} for text in "ab"]), REPLY]},
            [says("user", "a\nb")],
        ),
        (
            {
                "system": "Be brief.",
                "conversations": [{"from": "human", "value": "Peru?"}, {"from": "gpt", "value": "Lima"}],
            },
            [SYSTEM, ASK],
        ),
        (
            {"custom_id": "1", "url": "/v1/chat/completions", "body": {"messages": [ASK]}, "answer": "Lima"},
            [ASK],
        ),
        ({"body": {"prompt": "Peru?"}, "answer": "Lima"}, "Peru?"),
        ({"body": {"instructions": "Be brief.", "input": "Peru?"}, "answer": "Lima"}, [SYSTEM, ASK]),
        ({"request": json.dumps({"messages": [ASK]}), "response": {"choices": [{"message": REPLY}]}}, [ASK]),
        ({"prompt": [ASK], "completion": [REPLY]}, [ASK]),
    ],
)
def test_requests_and_conversations_are_read_as_they_are(jsonl, row, prompt):
    assert read(jsonl(row, row)) == [(prompt, ["Lima"])] * 2
    assert read(jsonl(row)) == [(prompt, ["Lima"])]


@pytest.mark.parametrize("spell", [json.dumps, repr])
def test_messages_in_a_csv_cell_are_messages(tmp_path, spell):
    with (tmp_path / "items.csv").open("w") as file:
        csv.writer(file).writerows([["messages"], [spell([ASK, REPLY])]])
    assert read(tmp_path / "items.csv") == [([ASK], ["Lima"])]


def test_parquet_passes_over_the_nested_fields_that_a_row_lacks(tmp_path):
    bodies = [{"messages": [ASK], "prompt": None}, {"messages": None, "prompt": "Peru?"}]
    pyarrow.parquet.write_table(
        pyarrow.table({"body": bodies, "answer": ["Lima"] * 2}), tmp_path / "a.parquet"
    )
    assert read(tmp_path / "a.parquet") == [([ASK], ["Lima"]), ("Peru?", ["Lima"])]


def test_a_reply_stands_for_the_answer_that_the_task_finds_in_it(jsonl):
    data = jsonl({"messages": [ASK, says("assistant", "Of 3 it has 1,200.\nStatus: done")]})
    assert read(data, Number) == [([ASK], ["1200"])]
    assert read(data, Pattern, pattern=r"Status: (\w+)") == [([ASK], ["done"])]


def test_dotted_paths_reach_nested_fields(jsonl):
    data = jsonl({"doc": {"turns": ["Peru?", "Sure?"]}, "gold": [{"text": "Lima"}, {"text": "LIM"}]})
    assert read(data, template="Q: {doc.turns.0}", answer_column="gold.text") == [
        ("Q: Peru?", ["Lima", "LIM"])
    ]


@pytest.mark.parametrize(
    ("row", "settings", "message"),
    [
        ({"prompt": "a", "answers": {"text": ["b"]}}, {}, "such as 'answers.text'"),
        ({"prompt": "a", "gold": {"text": "b"}}, {"answer_column": "gold.txt"}, "first step has 'text'"),
        ({"messages": [says("user", [{"type": "image_url"}]), REPLY]}, {}, "the part 'image_url'"),
        ({"messages": [ASK, {"role": "assistant", "tool_calls": [{}]}]}, {}, "a tool call"),
        ({"messages": [says("user", [{"type": "text"}]), REPLY]}, {}, "a part without its `text`"),
        ({"question": "", "answer": "b"}, {}, "'question' is empty"),
        ({"messages": [REPLY]}, {}, "no question"),
        ({"messages": [ASK, REPLY], "label": "good"}, {}, "'label' holds an answer too"),
        ({"url": "/v1/embeddings", "body": {"input": "a"}, "answer": "b"}, {}, "asks for no text"),
        ({"prompt": "a", "answer": "b"}, {"sheet": "One"}, "no Excel workbook"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_mend(jsonl, row, settings, message):
    with pytest.raises(UserError, match=f"items.jsonl.*{message}"):
        read(jsonl(row, row), **settings)


def test_a_context_that_is_in_no_prompt_is_named():
    with pytest.warns(UserWarning, match=r"context.jsonl, line 1: the model is not shown 'context'"):
        read(ITEMS / "context.jsonl")
    first, *_ = read(ITEMS / "context.jsonl", template="{context} {instruction}")
    assert first == ("Key 0 is with Lima. Who keeps key 0?", ["Lima"])


@pytest.mark.parametrize(
    "column", ["input", "options", "A", "option_2", "systemPrompt", "source_text", "tools"]
)
def test_a_column_is_named_if_it_looks_like_part_of_the_question(jsonl, column):
    with pytest.warns(UserWarning, match=f"not shown '{column}'"):
        read(jsonl({"prompt": "Peru?", "answer": "Lima", column: "In 1990"}))


def test_other_columns_and_those_that_the_prompt_holds_pass_quietly(jsonl):
    row = {"prompt": "In 1990. Peru?", "answer": "Lima", "context": "In 1990", "input": "", "prompt_id": 7}
    assert read(jsonl(row)) == [("In 1990. Peru?", ["Lima"])]


@pytest.mark.parametrize(
    ("turn", "message"), [(says("usr", "Peru?"), "role 'usr'"), (says("user", ""), "is empty")]
)
def test_a_turn_that_the_model_may_not_see_is_named(jsonl, turn, message):
    with pytest.warns(UserWarning, match=f"line 2: a message .*{message}"):
        read(jsonl({"messages": [ASK, REPLY]}, {"messages": [turn, REPLY]}))


def test_a_requests_own_settings_are_named(jsonl):
    with pytest.warns(UserWarning, match="'body.temperature' is not applied"):
        read(jsonl({"body": {"messages": [ASK], "temperature": 1}, "answer": "Lima"}))


def test_a_list_in_a_csv_cell_is_several_answers_or_gets_a_warning(tmp_path):
    assert [answers for _, answers in read(ITEMS / "lists.csv")] == [
        [c, f"{c} city"] for c in CAPITALS.values()
    ]
    (tmp_path / "one.csv").write_text("prompt,answer\nSplit a b,\"['a', 'b']\"\n")
    with pytest.warns(UserWarning, match="line 2: 'answer' looks like a list"):
        assert read(tmp_path / "one.csv") == [("Split a b", ["['a', 'b']"])]


@pytest.fixture
def workbook(tmp_path):
    def write(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "items.xlsx")
        return tmp_path / "items.xlsx"

    return write


HEADER = ["Question", "Answer"]


def test_a_workbooks_cells_read_as_excel_shows_them(workbook):
    rows = [HEADER, ["a", "007"], [], ["b", 0.1 + 0.2], ["c\nd", True], ["e", 12]]
    expected = [("a", ["007"]), ("b", ["0.3"]), ("c\nd", ["TRUE"]), ("e", ["12"])]
    assert read(workbook(Notes=[["Read me"]], Items=rows)) == expected


def test_a_choice_of_sheet_and_a_lost_format_are_announced(workbook):
    data = workbook(Old=[HEADER, ["a", "b"]], New=[HEADER, ["c", datetime.date(2024, 2, 1)]])
    with pytest.warns(UserWarning, match="the sheet 'Old' is read, and not 'New'"):
        assert read(data) == [("a", ["b"])]
    with pytest.warns(UserWarning, match="sheet 'New', row 2: 'Answer' is read as 2024-02-01"):
        assert read(data, sheet="new") == [("c", ["2024-02-01"])]
    with pytest.raises(UserError, match="Did you mean 'New'"):
        read(data, sheet="Neww")


@pytest.mark.parametrize(("cell", "message"), [("#DIV/0!", "holds the error"), ("=1+1", "is empty")])
def test_a_formula_without_a_value_is_refused(workbook, cell, message):
    with pytest.raises(UserError, match=f"row 2: '.nswer' {message}"):
        read(workbook(Items=[HEADER, ["a", cell]]))


@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", 20_000), ("MAX_CELLS", 5), ("MAX_ROWS", 2)])
def test_a_workbook_is_held_to_the_limits(workbook, monkeypatch, limit, value):
    data = workbook(Items=[HEADER, *([letter * 10_000, "b"] for letter in "abc")])
    assert data.stat().st_size < 20_000
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(UserError, match="more than the limit"):
        read(data)


def test_an_archive_that_is_no_workbook_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "items.zip", "w") as archive:
        archive.writestr("items.csv", "prompt,answer\na,b\n")
    with pytest.raises(UserError, match="not readable as an Excel workbook"):
        read(tmp_path / "items.zip")

"""`score` and `generate --input` read what a sweep reads, with the task's settings."""

import json
from pathlib import Path

import pytest

from tests.cli.test_commands import json_lines, write_lines
from tests.commands import assert_refused, run

CASES = Path(__file__).parents[1] / "tasks" / "cases" / "score"
PATTERN = '{name: pattern, pattern: "Answer: ([A-D])"}'
GENERATE = ["generate", "--model", "tiny", "--recipe", "{rule: eb, length: 16}", "--json"]


def scores(*arguments):
    return [row["score"] for row in json_lines(run("score", *arguments, "--json"))]


@pytest.mark.parametrize(
    ("task", "name", "expected"),
    [
        (PATTERN, "answer_column.csv", [0]),
        (PATTERN, "empty_outputs.csv", [1, 0, 1, 0]),
        ('{name: number, decimal_mark: ","}', "decimal_comma.csv", [1, 1]),
        ('{name: exact_match, answer_separator: ";"}', "separator.csv", [1]),
    ],
)
def test_score_honours_the_tasks_settings(task, name, expected):
    assert scores(task, CASES / name) == expected


def test_score_reads_a_batchs_responses_and_a_named_column(tmp_path):
    response = {"body": {"choices": [{"message": {"role": "assistant", "content": "B"}}]}}
    row = {"response": response, "old": {"text": "A"}, "choices": ["Oslo", "Lima"], "answer": "Lima"}
    file = write_lines(tmp_path / "out.jsonl", [row])
    assert scores("multiple_choice", file) == [1]
    assert "'response' is graded" in run("score", "multiple_choice", file).stderr
    assert scores("multiple_choice", file, "--output-column", "old.text") == [0]


def test_an_output_is_never_its_own_answer(tmp_path):
    file = write_lines(tmp_path / "out.jsonl", [{"prompt": "Peru?", "output": "Lima"}])
    assert_refused(run("score", "exact_match", file), "no column 'answer'")


def test_score_compares_two_columns_of_outputs(tmp_path):
    (file := tmp_path / "out.csv").write_text("id,output,reference\n1,a,a\n2,,\n3,a,\n")
    assert scores("agreement", file) == [1, 1, 0]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("in.csv", "prompt_id,Question\nq1,shuffle CAFE\n"),
        ("in.json", '[{"prompt_id": "q1", "prompt": "shuffle CAFE"}]'),
        ("in.jsonl", '{"prompt_id": "q1", "messages": [{"role": "user", "content": "shuffle CAFE"}]}'),
        ("in.jsonl", '{"prompt_id": "q1", "body": {"prompt": "shuffle CAFE"}}'),
    ],
)
def test_generate_reads_any_table_and_repeats_its_keys(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    (row,) = json_lines(run(*GENERATE, "--input", tmp_path / name))
    assert (row["prompt_id"], sorted(row["text"])) == ("q1", list("ACEF"))


def test_generate_refuses_two_prompts_in_a_row(tmp_path):
    (file := tmp_path / "in.jsonl").write_text('{"prompt": "shuffle AB", "prompt": "shuffle CD"}')
    assert_refused(run(*GENERATE, "--input", file), "line 1", "'prompt' is given twice")


@pytest.mark.parametrize("key", ["messages", "conversations"])
def test_score_finds_the_answers_in_the_conversations_that_generate_repeats(tmp_path, key):
    turns = [{"role": "user", "content": "shuffle AAAA"}, {"role": "assistant", "content": "AAAA"}]
    rows = json_lines(run(*GENERATE, "--input", write_lines(tmp_path / "in.jsonl", [{key: turns}])))
    assert scores("exact_match", write_lines(tmp_path / "out.jsonl", rows)) == [1]


def test_score_finds_the_options_in_a_question_that_generate_renamed(tmp_path):
    row = {"input_text": "Peru? A. Oslo B. Lima", "answer": "B", "ids": [], "text": "Lima", "passes": 1}
    assert scores("multiple_choice", write_lines(tmp_path / "out.jsonl", [row])) == [1]


def test_what_generate_writes_for_a_task_score_grades(tmp_path):
    task = json.dumps({"name": "exact_match", "template": "shuffle {text}", "answer_column": "gold"})
    (file := tmp_path / "in.csv").write_text("text,gold\nAAAA,AAAA\nBBBB,CCCC\n")
    rows = json_lines(run(*GENERATE, "--task", task, "--input", file))
    assert [(row["input_text"], row["text"]) for row in rows] == [("AAAA", "AAAA"), ("BBBB", "BBBB")]
    assert scores(task, write_lines(tmp_path / "out.jsonl", rows)) == [1, 0]

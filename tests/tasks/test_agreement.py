import pydantic
import pytest

from maskfront.errors import UserError
from maskfront.tasks import Item
from maskfront_workloads.tasks.agreement import Agreement


def score(kept, output, **settings):
    (marks,) = Agreement(**settings).scorer().score([Item("Why?", kept)], [output])
    return marks


@pytest.mark.parametrize(
    ("settings", "kept", "output", "quality"),
    [
        ({}, "Lima", " Lima\n", 1),
        ({}, "Lima", "lima", 0),
        ({}, "", "Lima", 0),
        ({"stop": "\n"}, "Lima\nPeru", "Lima\nChile", 1),
        ({"by": "f1"}, "red fox", "red hen", 0.5),
        ({"by": "f1"}, "", "", 1),
        ({"by": "number"}, "It is 1,200.", "3 more make 1200.0", 1),
        ({"by": "number"}, "The answer is 18. That took 2 steps.", "18", 1),
        ({"by": "number"}, "It is 0", "It is 1", 0),
        ({"by": "number"}, "No idea", "Who knows", 0),
        ({"pattern": r"Status: (\w+)"}, "Well. Status: done", "Status: done!", 1),
        ({"pattern": r"Status: (\w+)"}, "Status: done", "done", 0),
    ],
)
def test_an_output_is_scored_against_the_baselines(settings, kept, output, quality):
    assert score(kept, output, **settings)["quality"] == quality


def test_an_empty_output_is_unreadable_only_where_an_answer_is_looked_for():
    assert score("", "") == {"quality": 1}
    assert score("", "", by="number") == {"quality": 1, "unreadable": 1}


def test_a_function_gets_the_output_and_then_the_baselines(tmp_path):
    (tmp_path / "marks.py").write_text("def mark(output, kept):\n    return output.startswith(kept)\n")
    function = f"{tmp_path}/marks.py:mark"
    assert [score("ab", output, function=function)["quality"] for output in ("abc", "a")] == [1, 0]


@pytest.mark.parametrize("settings", [{"answer_column": "a"}, {"shots": 2}, {"function": "a:b", "by": "f1"}])
def test_keys_that_would_do_nothing_are_refused(settings):
    with pytest.raises(pydantic.ValidationError, match=r"[Rr]emove|no answers"):
        Agreement(**settings)


def test_requests_that_are_not_text_are_left_out_unless_they_are_most(jsonl):
    asked = [{"role": "user", "content": "Peru?"}]
    text = {"request": {"model": "m", "messages": asked}, "response": {"error": "overloaded"}}
    image = {"request": {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}}
    with pytest.warns(UserWarning, match="2 of 5 rows are left out. The first: items.jsonl, line 2"):
        pools = Agreement(data=jsonl(text, image, text, {"event": "start"}, text)).load(chat=True, seed=0)
    assert [(item.prompt, item.reference) for item in pools.test] == [(asked, None)] * 3
    with pytest.raises(UserError, match="Only 1 of the 3 rows"):
        Agreement(data=jsonl(text, image, image)).load(chat=True, seed=0)

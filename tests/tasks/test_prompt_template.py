import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskfront.config.settings import parse_yaml
from maskfront.errors import UserError
from maskfront.tasks import PromptTemplate
from maskfront_workloads.tasks.own_data import ExactMatch, Function, Pattern

CAPITALS = {"Peru": "Lima", "Chad": "N'Djamena", "Mali": "Bamako", "Fiji": "Suva", "Oman": "Muscat"}
KEYS = {"template": "Country: {country}\nCapital:", "answer_column": "capital"}
PERU = [{"country": "Peru", "capital": "Lima"}]


def table(path, countries=CAPITALS):
    path.write_text("country,capital\n" + "".join(f"{one},{CAPITALS[one]}\n" for one in countries))
    return str(path)


def turns(*pairs):
    return [{"role": role, "content": content} for role, content in pairs]


def test_the_system_prompt_and_shots_are_turns_of_a_chat_and_else_paragraphs(tmp_path):
    task = ExactMatch(data=table(tmp_path / "t.csv"), system="Be {brief}.", shots=PERU, **KEYS)
    as_chat, as_text = (task.load(chat=chat, seed=0).test for chat in (True, False))
    assert [item.reference for item in as_chat] == [["N'Djamena"], ["Bamako"], ["Suva"], ["Muscat"]]
    assert as_chat[0].prompt == turns(
        ("system", "Be {brief}."),
        ("user", "Country: Peru\nCapital:"),
        ("assistant", "Lima"),
        ("user", "Country: Chad\nCapital:"),
    )
    assert as_text[0].prompt == "Be {brief}.\n\nCountry: Peru\nCapital: Lima\n\nCountry: Chad\nCapital:"


def test_drawn_shots_follow_the_seed_and_not_the_order_of_rows_and_are_no_items(tmp_path):
    forwards = ExactMatch(data=table(tmp_path / "a.csv"), shots=2, **KEYS)
    backwards = ExactMatch(data=table(tmp_path / "b.csv", reversed(CAPITALS)), shots=2, **KEYS)
    drawn = [forwards.prompt_template(chat=True, seed=seed).shots for seed in range(5)]
    assert drawn == [backwards.prompt_template(chat=True, seed=seed).shots for seed in range(5)]
    assert len(set(drawn)) > 1
    asked = [item.reference[0] for item in forwards.load(chat=True, seed=0).test]
    assert sorted(asked + [answer for _, answer in drawn[0]]) == sorted(CAPITALS.values())


def test_shots_come_from_the_training_items_if_there_are_any(tmp_path):
    test, train = table(tmp_path / "a.csv", ["Peru", "Chad"]), table(tmp_path / "b.csv", ["Mali", "Fiji"])
    pools = ExactMatch(data=test, train_data=train, shots=1, **KEYS).load(chat=False, seed=0)
    assert (len(pools.test), len(pools.train)) == (2, 1)


@pytest.mark.parametrize("chat", [True, False])
@pytest.mark.parametrize("shots", [None, 2, PERU])
def test_the_template_gives_the_prompts_that_were_loaded(tmp_path, chat, shots):
    task = ExactMatch(data=table(tmp_path / "t.csv"), system="Hi {x}", shots=shots, stop="\n", **KEYS)
    template = task.prompt_template(chat=chat, seed=1)
    countries = {capital: country for country, capital in CAPITALS.items()}
    for item in task.load(chat=chat, seed=1).test:
        question = template.question({"country": countries[item.reference[0]]})
        assert template.wrap(question) == item.prompt
        assert template.can_give(item.prompt, chat=chat)
        assert not template.can_give(question, chat=chat)
    assert (template.fields, template.stop) == (["country"], ("\n",))


def test_a_conversation_comes_after_the_shots_and_cannot_have_a_second_system_prompt(tmp_path):
    path = tmp_path / "t.jsonl"
    path.write_text(
        '{"messages": [{"role": "system", "content": "S"}, {"role": "user", "content": "Q"}], "answer": 1}'
    )
    task = ExactMatch(data=str(path), shots=[{"prompt": "2 + 2", "answer": 4}])
    (item,) = task.load(chat=True, seed=0).test
    assert item.prompt == turns(("system", "S"), ("user", "2 + 2"), ("assistant", "4"), ("user", "Q"))
    for chat in (True, False):
        (item,) = task.load(chat=chat, seed=0).test
        assert task.prompt_template(chat=chat, seed=0).can_give(item.prompt, chat=chat)
    with pytest.raises(UserError, match="line 1: it has a system message already"):
        ExactMatch(data=str(path), system="T").load(chat=True, seed=0)


def test_a_shot_shows_only_an_answer_that_would_pass(tmp_path):
    data = table(tmp_path / "t.csv")
    (shot,) = Pattern(data=data, pattern="^S.*", shots=1, **KEYS).prompt_template(chat=True, seed=0).shots
    assert shot[1] == "Suva"
    assert len(Function(data=data, function="a:b", shots=4, **KEYS).load(chat=True, seed=0).test) == 1
    for task in (
        Pattern(data=data, pattern="Answer: (.*)", shots=1, **KEYS),
        ExactMatch(data=data, shots=5, **KEYS),
    ):
        with pytest.raises(UserError, match=r"task.shots: \d are wanted.* write the shots out"):
            task.load(chat=True, seed=0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("shots: -1", "shots: should be a count, or a list of rows"),
        ("shots: [Lima]", "shots: should be a count, or a list of rows"),
        ("shots: [{question: a, answer: b}]", "shots.0: give it just the keys prompt, answer"),
        ("shots: [{prompt: a, answer: 3.10}]", "shots.0.answer: should be text"),
    ],
)
def test_bad_shots_are_refused_by_place(text, message):
    with pytest.raises(UserError, match=message):
        parse_yaml(text, "spec.yaml").parse_as(ExactMatch)


def test_the_keys_are_stored_only_if_they_are_set():
    assert set(ExactMatch().as_dict()) == {"name", "stop", "ignore_case", "normalise"}
    task = ExactMatch(system="S", shots=PERU, **KEYS)
    assert ExactMatch(**{key: value for key, value in task.as_dict().items() if key != "name"}) == task


PIECES = st.lists(st.sampled_from(["{a}", "{b}", "{{", "}}", "x", "xy", "\n"]), max_size=6).map("".join)
TEXTS = st.text("xy{}\n", max_size=4)


@given(PIECES, TEXTS, TEXTS, TEXTS, st.lists(st.tuples(TEXTS, TEXTS), max_size=2), st.booleans())
def test_a_template_can_give_whatever_fills_it(text, a, b, fixed, shots, chat):
    template = PromptTemplate(template=text, system=fixed, prefix=fixed, shots=shots, prefill=text)
    filled = template.question({"a": a, "b": b})
    assert template.can_give(template.wrap(filled), filled, chat=chat)


@pytest.mark.parametrize(
    ("prompt", "prefill"),
    [
        ("Peru", ""),
        ("Q: Peru A:", ""),
        ("Q: A:", ""),
        ("Q: Peru in 1990 A: ", ""),
        ("Q: Peru in 1990 A:", "Li"),
        (turns(("system", "S"), ("user", "Q: Peru in 1990 A:")), ""),
        (turns(("user", "Hi"), ("assistant", "Hi"), ("user", "Q: Peru in 1990 A:")), ""),
    ],
)
def test_a_template_cannot_give_other_prompts(prompt, prefill):
    template = PromptTemplate(template="Q: {country} in {year} A:")
    assert not any(template.can_give(prompt, prefill, chat=chat) for chat in (True, False))

"""Who applies the scored prompt, and which prompts count as confirmed. None of it needs a server."""

import json
from dataclasses import replace

import pytest

from maskfront.errors import UserError
from maskfront.evaluation.splits import Case
from maskfront.fingerprints import item_id
from maskfront.registry.loaded_release import LoadedRelease
from maskfront.registry.packaging import pack
from maskfront.serving.api.bodies import ChatBody, CompletionBody
from maskfront.serving.api.errors import ApiError
from maskfront.serving.api.requests import prepare_request
from maskfront.serving.options import Options
from maskfront.tasks import PromptTemplate
from maskfront_workloads.tasks.own_data import ExactMatch
from tests.backbones.test_prompts import llada  # noqa: F401
from tests.serving.fronts import point, swept

ROWS = "country,year,answer\nPeru,1990,Lima\nChad,1991,N'Djamena\nMali,1992,Bamako\nFiji,1993,Suva\n"
ONE_FIELD, TWO_FIELDS = "Country: {country}\nCapital:", "In {year}, the capital of {country} was"


@pytest.fixture
def sweep(tmp_path, llada):  # noqa: F811
    """Makes a sweep of an own-data task, on a model whose chat template shows every turn."""
    (data := tmp_path / "items.csv").write_text(ROWS)

    def make(**keys):
        task = ExactMatch(**{"data": str(data), "template": ONE_FIELD, "chat": True} | keys)
        folder = swept(tmp_path / "sweep", [point(0, {})], model=llada.checkpoint.folder, task=task)
        return folder, task.load(chat=task.chat, seed=5).test

    return make


def loaded(folder, apply_prompt=False, **changes):
    package = pack(folder, apply_prompt=apply_prompt)
    model = replace(package.model, info=replace(package.model.info, vocab_size=400, max_length=999))
    return LoadedRelease(package.release.model_copy(update=changes), None, model, folder.joinpath)


def ask(release, **fields):
    body = (ChatBody if "messages" in fields else CompletionBody).read(
        json.dumps({"model": "x", **fields}).encode()
    )
    return prepare_request(body, release, release.recipes[0], Options(name="x"), "float32")


def user(text):
    return {"role": "user", "content": text}


@pytest.mark.parametrize("chat", [True, False])
def test_a_bare_question_becomes_the_very_request_that_was_scored(sweep, chat):
    folder, items = sweep(chat=chat, system="Be brief.", shots=2, stop="\n")
    applying, plain = loaded(folder, True), loaded(folder)
    assert (applying.release.format, plain.release.format) == (2, 1)
    countries = {line.split(",")[2]: line.split(",")[0] for line in ROWS.splitlines()}
    assert applying.release.example == countries[items[0].reference[0]]
    for item in items:
        country, whole = countries[item.reference[0]], {"messages" if chat else "prompt": item.prompt}
        for prepared in (
            ask(applying, prompt=country),
            ask(applying, messages=[user(country)]),
            ask(applying, inputs={"country": country}),
            ask(applying, **whole, apply_prompt=False, stop="\n"),
            ask(plain, **whole, stop="\n"),
            ask(plain, prompt=country, apply_prompt=True),
        ):
            (choice,) = prepared.choices
            assert choice.request.prompt_ids == Case("", item, applying.model, chat).prompt_ids
            assert choice.request.seed == (5, int(item_id(item.prompt), 16), 0)
            assert (choice.stop, prepared.metadata["confirmed"]) == (["\n"], True)
    assert ask(applying, prompt="Oman", stop=".").choices[0].stop == ["\n", "."]


def test_inputs_fill_several_fields_and_the_last_message_the_one_that_is_left(sweep):
    folder, (peru, *_) = sweep(template=TWO_FIELDS)
    release = loaded(folder, True)
    for fields in (
        {"inputs": {"country": "Peru", "year": 1990}},
        {"inputs": {"country": "Peru", "year": "1990"}, "messages": []},
        {"inputs": {"country": "Peru", "year": "1990"}, "prompt": ""},
        {"inputs": {"year": 1990}, "messages": [user("Peru")]},
    ):
        assert ask(release, **fields).choices[0].request.prompt_ids == release.model.encode(
            peru.prompt, chat=True
        )
    for fields, param, phrase in [
        ({"prompt": "Peru"}, "inputs", "give year, country in `inputs`"),
        ({"inputs": {"year": 1}}, "inputs", "give country in `inputs`"),
        ({"inputs": {"yaer": 1}, "prompt": "Peru"}, "inputs", "Did you mean 'year'"),
        ({"inputs": {"year": 1, "country": "Peru"}, "prompt": "Hi"}, "inputs", "none is left for the prompt"),
        ({"inputs": {"year": [1]}}, "inputs.year", "a text or a number"),
        ({"inputs": {"year": 1}, "apply_prompt": False}, "inputs", "cannot go with"),
        ({"inputs": {"year": 1, "country": "A" * 99999}}, "prompt", "characters"),
        ({"prompt": [5, 6]}, "prompt", "token ids"),
    ]:
        with pytest.raises(ApiError, match=phrase) as refused:
            ask(release, **fields)
        assert (refused.value.status, refused.value.param) == (400, param)


def test_a_prefill_is_applied_with_its_fields(sweep):
    release = loaded(
        sweep()[0], True, prompt=PromptTemplate(template="Finish {code}", prefill="Done: {code}")
    )
    prepared = ask(release, prompt="f(")
    assert prepared.choices[0].request.prompt_ids == release.model.encode(
        "Finish f(", chat=True, prefill="Done: f("
    )
    assert prepared.metadata["confirmed"]
    assert not ask(release, prompt="Finish f(", apply_prompt=False).metadata["confirmed"]


def test_what_cannot_have_come_from_the_template_is_answered_as_it_is_and_not_confirmed(sweep):
    folder, (peru, *_) = sweep(system="Be brief.")
    plain, applying, other = loaded(folder), loaded(folder, True), {"role": "system", "content": "Rhyme."}
    bare = ask(plain, prompt="Peru")
    assert bare.choices[0].request.prompt_ids == plain.model.encode("Peru", chat=True)
    for prepared in (
        bare,
        ask(plain, messages=peru.prompt[1:]),
        ask(plain, prompt=plain.model.encode("Peru", chat=True)),
        ask(applying, messages=[other, user("Peru")]),
        ask(applying, messages=[user("Hi"), {"role": "assistant", "content": "Hi"}, user("Peru")]),
    ):
        assert (prepared.metadata["confirmed"], prepared.metadata["overrides"]) == (False, ["prompt"])
    assert ask(plain, prompt=plain.model.encode(peru.prompt, chat=True)).metadata["confirmed"]


def test_a_table_of_plain_prompts_confirms_any_question_but_no_conversation(sweep):
    release = loaded(sweep(template=None, prompt_column="country")[0])
    assert ask(release, messages=[user("Oman")]).metadata["confirmed"]
    assert not ask(release, messages=[{"role": "system", "content": "Rhyme."}, user("Oman")]).metadata[
        "confirmed"
    ]


def test_a_release_that_stores_no_template_is_checked_by_its_tasks_settings(sweep):
    folder, (peru, *_) = sweep()
    release = loaded(folder, prompt=None)
    assert [ask(release, prompt=text).metadata["confirmed"] for text in (peru.prompt, "Peru")] == [
        True,
        False,
    ]
    with pytest.raises(ApiError, match="holds no prompt template"):
        ask(release, inputs={"country": "Peru"})


@pytest.mark.parametrize("rows", [None, ROWS.replace(",199", "a,199")], ids=["gone", "changed"])
def test_shots_are_not_drawn_again_from_other_data(sweep, tmp_path, rows):
    folder, (item, *_) = sweep(shots=1)
    (tmp_path / "items.csv").write_text(rows) if rows else (tmp_path / "items.csv").unlink()
    with pytest.raises(UserError, match="--apply-prompt needs the task as it was swept"):
        pack(folder, apply_prompt=True)
    with pytest.warns(UserWarning, match="the scored prompt is not stored"):
        release = loaded(folder)
    assert ask(release, messages=item.prompt).metadata["confirmed"]
    assert not ask(release, prompt="Peru").metadata["confirmed"]

"""The labelled texts of the `attributes` task: how they are read, and how they are divided."""

import json
import random
import re

import datasets
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskfront.config.settings import parse_yaml
from maskfront.errors import UserError
from maskfront_workloads.tasks.attributes import Attributes
from maskfront_workloads.tasks.attributes.corpus import read_corpus
from maskfront_workloads.tasks.attributes.presets import PRESETS
from tests.benchmark_data import FOLDER, data_file
from tests.commands import assert_refused, run, sets
from tests.tasks.tiny_judges import rows, table

REVIEWS = rows("sentiment")


def corpus(source, attribute="tone"):
    return read_corpus(attribute, Attributes(attributes={attribute: source}).attributes[attribute])


def counts(read):
    return {name: len(texts) + len(read.for_judge[name]) for name, texts in read.for_steering.items()}


def test_a_file_alone_is_enough_to_fit_on(tmp_path):
    task = Attributes(attributes={"tone": table(tmp_path / "reviews.csv", REVIEWS, ("Review", "Tone"))})
    labelled = task.labelled()["tone"]
    assert list(labelled) == ["negative", "positive"]
    assert {(text, label) for label, texts in labelled.items() for text in texts} < set(REVIEWS)
    prompts = [item.prompt for item in task.load(chat=False, seed=0).test]
    assert len(set(prompts)) == len(prompts) == 200
    assert all(2 <= len(prompt.split()) <= 4 for prompt in prompts)


@given(st.randoms(use_true_random=True))
def test_no_order_spelling_or_setting_shows_a_judge_what_steering_saw(tmp_path_factory, draw):
    folder = tmp_path_factory.mktemp("texts")
    spellings = (str.upper, lambda text: f" {text} !", lambda text: text.replace(" ", " ,  "))
    respelt = [(draw.choice(spellings)(text), label) for text, label in draw.sample(REVIEWS, 55) * 2]
    first = corpus({"data": table(folder / "a.csv", REVIEWS), "judge": "some/classifier"})
    second = corpus(table(folder / "b.csv", respelt), "mood")

    def words(side):
        return ["".join(filter(str.isalpha, text.lower())) for texts in side.values() for text in texts]

    assert set(words(first.for_steering)).isdisjoint(words(second.for_judge))
    assert set(words(second.for_steering)).isdisjoint(words(first.for_judge))
    assert sum(counts(second).values()) == 55


def test_the_order_of_the_texts_is_not_the_files(tmp_path):
    shuffled = random.Random(0).sample(REVIEWS, len(REVIEWS))
    assert corpus(table(tmp_path / "a.csv", REVIEWS)) == corpus(table(tmp_path / "b.csv", shuffled))


def test_twenty_texts_of_a_class_are_served(tmp_path):
    for batch in range(50):
        texts = [(f"{label} {batch} of {n}", label) for label in "ab" for n in range(20)]
        assert counts(corpus(table(tmp_path / "few.csv", texts))) == {"a": 20, "b": 20}


def test_spellings_of_a_label_are_one_class_and_labels_can_be_named(tmp_path):
    labels = {"negative": ["0", "0.0", "0"], "positive": ["Up", "up", "Up"]}
    texts = [(text, labels[label][at % 3]) for at, (text, label) in enumerate(REVIEWS)]
    path = table(tmp_path / "a.csv", [*texts, ("so so", "unsure")])
    assert counts(corpus({"data": path, "classes": {"unsure": None}})) == {"0": 30, "Up": 30}
    named = corpus({"data": path, "classes": {0: "cold", "up": "warm", "unsure": "warm"}})
    assert counts(named) == {"cold": 30, "warm": 31}


def test_scores_become_classes_and_several_files_are_one(tmp_path):
    stars = [{"body": f"text {n}", "stars": 1 + n % 5} for n in range(100)]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, stars[:50])))
    datasets.Dataset.from_list(stars[50:]).to_parquet(tmp_path / "b.parquet")
    source = {
        "data": [tmp_path / "a.jsonl", tmp_path / "b.parquet"],
        "label_column": "stars",
        "thresholds": {"low": {"max": 2}, "high": {"min": 5}},
    }
    assert counts(corpus(source)) == {"high": 20, "low": 40}


def test_scores_may_have_a_decimal_comma_unless_it_could_mark_thousands(tmp_path):
    scores = ["1,5", "\N{MINUS SIGN}1,25", "\N{FULLWIDTH DIGIT TWO}", "0,5"]
    texts = [(f"text {n}", scores[n % 4]) for n in range(80)]
    bands = {"low": {"max": -1.25}, "high": {"min": 1.5}}
    source = {"data": table(tmp_path / "a.csv", texts), "thresholds": bands}
    assert counts(corpus(source)) == {"high": 40, "low": 20}
    table(tmp_path / "a.csv", [*texts, ("one more", "1,500")])
    with pytest.raises(UserError, match="line 82: `thresholds` needs a number"):
        corpus(source)


def test_a_text_with_two_labels_is_left_out_aloud(tmp_path):
    path = table(tmp_path / "a.csv", [*REVIEWS, (REVIEWS[0][0].upper(), "negative")])
    with pytest.warns(UserWarning, match="a.csv, line 62: this text has another label at a.csv, line 2"):
        assert counts(corpus(path)) == {"negative": 30, "positive": 29}


@pytest.mark.parametrize(
    ("texts", "settings", "message"),
    [
        (REVIEWS[:30], {}, "has only the class 'positive'"),
        (REVIEWS[:35], {}, "too few different texts of the class 'negative': 5"),
        (REVIEWS[:30] + REVIEWS[30:32] * 15, {}, "too few different texts of the class 'negative': 2"),
        ([*REVIEWS, ("fine", "postive")], {}, r"'postive': 1 \(such as a.csv, line 62\)"),
        ([*REVIEWS, ("fine", "")], {}, "a.csv, line 62: 'label' is empty"),
        (REVIEWS, {"thresholds": {"a": {"min": 1}}}, "a.csv, line 2: `thresholds` needs a number"),
        (REVIEWS, {"classes": {"positive": None, "negative": None}}, "has no class"),
        (REVIEWS, {"text_column": "words"}, "there is no column 'words'"),
    ],
)
def test_texts_that_cannot_serve_are_refused(tmp_path, texts, settings, message):
    with pytest.raises(UserError, match=message):
        corpus({"data": table(tmp_path / "a.csv", texts), **settings})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("attributes: {tone: }", "attributes.tone: give a file"),
        ("attributes: {a.b: x.csv}", "name it with letters"),
        ("targets: {topc: sports}", "targets.topc: .* Did you mean 'topic'"),
        ("attributes: {topic: {thresholds: {a: {max: 1}, b: {min: 1}}}}", "'a' and 'b' share some scores"),
        ("attributes: {topic: {judge_labels: {a: b}}}", "Name it in `judge`"),
        ("attributes: {topic: {jugde: x}}", "Did you mean 'judge'"),
    ],
)
def test_wrong_settings_name_their_key(settings, message):
    with pytest.raises(UserError, match=message):
        parse_yaml(settings, "task").parse_as(Attributes)


def test_a_key_can_be_set_beside_the_short_form_and_the_settings_read_back():
    document = parse_yaml("attributes: {tone: a.csv, topic: }", "task")
    document.override("attributes.tone.classes=[cold, warm, null]")
    task = document.parse_as(Attributes)
    assert task.attributes["tone"].data == ("a.csv",)
    assert task.attributes["tone"].classes == {"0": "cold", "1": "warm", "2": None}
    assert Attributes(**{key: value for key, value in task.as_dict().items() if key != "name"}) == task


@pytest.mark.parametrize(
    ("targets", "phrase"),
    [("{}", "task.targets: say which class to steer to"), ("{tone: postive}", "Did you mean 'positive'?")],
)
def test_a_sweep_without_a_real_target_is_refused_before_any_work(tmp_path, targets, phrase):
    source = table(tmp_path / "a.csv", REVIEWS)
    (tmp_path / "prompts.txt").write_text("".join(f"shuffle {a}{b}\n" for a in "ABC" for b in "DEF"))
    task = {"name": "attributes", "data": "prompts.txt", "attributes": {"tone": source}}
    (tmp_path / "spec.yaml").write_text(
        json.dumps({"model": "tiny", "task": task, "space": {"rule": "quota"}})
    )
    result = run("sweep", tmp_path / "spec.yaml", "--out", tmp_path / "out", *sets(task__targets=targets))
    assert_refused(result, phrase)
    assert "Starting Ray" not in result.stderr


def test_the_users_own_texts_may_go_by_a_presets_name(tmp_path):
    texts = [(text, str(int(label == "positive"))) for text, label in REVIEWS]
    own = corpus(table(tmp_path / "a.csv", texts), "sentiment")
    assert (counts(own), own.judge) == ({"0": 30, "1": 30}, "fitted")


def test_the_presets_come_from_the_hub(monkeypatch):
    def numbered(text, label, labels, word="text"):
        return [{text: f"{word} {n} , it 's", label: labels[n % len(labels)]} for n in range(120)]

    hub = {
        ("nyu-mll/glue", "sst2", "train"): numbered("sentence", "label", [0, 1], "phrase"),
        ("SetFit/sst2", None, "train"): numbered("text", "label", [0, 1], "whole"),
        ("nyu-mll/glue", "sst2", "validation"): numbered("sentence", "label", [0, 1], "unseen"),
        ("fancyzhx/ag_news", None, "test"): numbered("text", "label", [0, 1, 1, 2, 3]),
        ("osyvokon/pavlick-formality-scores", None, "train"): numbered(
            "sentence", "avg_score", [-1, 0.8, 2.0]
        ),
    }
    monkeypatch.setattr(
        datasets,
        "load_dataset",
        lambda name, config, split: datasets.Dataset.from_list(hub[name, config, split]),
    )
    sentiment, topic, formality = (read_corpus(*each) for each in Attributes().attributes.items())
    assert counts(topic) == {"business": 24, "scitech": 24, "sports": 48, "world": 24}
    assert counts(formality) == {"formal": 40, "informal": 40}
    assert {re.sub(r"\d+", "N", text) for text in sentiment.for_judge["positive"]} == {"unseen N, it's"}
    assert (sentiment.judge, sentiment.judge_has_seen_them) == (PRESETS["sentiment"].judge, False)
    named = corpus("nyu-mll/glue", "sentiment")
    assert [one.for_steering["positive"][0].split()[0] for one in (sentiment, named)] == ["whole", "phrase"]
    assert named.for_judge == sentiment.for_judge


def test_the_authors_own_files_are_read_whole():
    assert counts(corpus(data_file("sst2/dev.txt"), "sentiment")) == {"negative": 428, "positive": 444}
    assert corpus(data_file("sst2/train_4000.txt"), "sentiment").judge_has_seen_them
    both = corpus(str(FOLDER / "sst2"), "sentiment")
    assert both.for_judge == corpus(data_file("sst2/dev.txt"), "sentiment").for_judge
    assert not both.judge_has_seen_them

    topic = corpus(data_file("ag_news/test.csv"), "topic")
    assert counts(topic) == pytest.approx(
        dict.fromkeys(("business", "scitech", "sports", "world"), 1900), abs=5
    )
    assert sum("coach" in text for text in topic.for_steering["sports"]) > 50
    assert not any(mark in text for text in topic.for_steering["scitech"] for mark in ("\\", "#36;", "quot;"))

    data_file("formality/news.tsv")
    formality = corpus(str(FOLDER / "formality"), "formality")
    assert counts(formality) == pytest.approx({"formal": 2389, "informal": 2801}, rel=0.03)


def test_a_broken_line_in_the_authors_layout_is_named(tmp_path):
    (tmp_path / "sst.txt").write_text("1 fine .\n0 poor .\nfine .\n")
    with pytest.raises(UserError, match=r"sst\.txt, line 3: this is not a line of SST-2"):
        corpus(str(tmp_path / "sst.txt"), "sentiment")

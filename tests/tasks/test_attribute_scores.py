"""The judges and the figures of the `attributes` task."""

import json
import math
import re
import shutil

import numpy as np
import pytest
import transformers
from scipy.special import softmax

from maskfront.errors import UserError
from maskfront.tasks import Item, Scored
from maskfront.tasks.checks import checked_scores
from maskfront_workloads.tasks.attributes import Attributes, figures, judges
from tests.commands import run
from tests.tasks import tiny_judges
from tests.tasks.tiny_judges import rows, table

pytestmark = pytest.mark.slow

GOOD_SPORT, BAD_SPORT = " the good team was a fine goal", " the bad team was a poor goal"
GOOD_BUSINESS = " the good bank is a fine firm"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return tiny_judges.make(tmp_path_factory.mktemp("judges"))


@pytest.fixture(scope="module")
def settings(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("texts")
    sentiment = {
        "data": table(folder / "sentiment.csv", rows("sentiment")),
        "judge": models.classifier,
        "judge_labels": {"LABEL_0": "negative", "LABEL_1": "positive"},
    }
    return {
        "attributes": {"sentiment": sentiment, "topic": table(folder / "topic.csv", rows("topic"))},
        "targets": {"sentiment": "positive"},
        "judge": models.language,
        "fitted_judge": {"encoder": models.encoder},
        "min_tokens": 4,
    }


@pytest.fixture(scope="module")
def task(settings):
    return Attributes(**settings)


@pytest.fixture(scope="module")
def scorer(task):
    return task.scorer()


@pytest.fixture(scope="module")
def score(task, scorer):
    def scored(*outputs, **targets):
        marks = checked_scores(task, scorer, [Item("It was", targets)] * len(outputs), outputs)
        return list(map(Scored, outputs, marks))

    return scored


def test_control_is_the_geometric_mean_of_the_confidences_in_the_items_targets(score):
    outputs = score(GOOD_SPORT, BAD_SPORT, GOOD_BUSINESS, sentiment="positive", topic="sports")
    for marks in (output.scores for output in outputs):
        product = marks["confidence.sentiment.positive"] * marks["confidence.topic.sports"]
        assert marks["quality"] == marks["control"] == pytest.approx(math.sqrt(product))
        assert sum(marks[f"confidence.topic.{name}"] for name in tiny_judges.CUES["topic"]) == pytest.approx(
            1
        )
    both, wrong_sentiment, wrong_topic = (output.scores["control"] for output in outputs)
    assert both > 0.8 > 0.4 > max(wrong_sentiment, wrong_topic)
    assert score(BAD_SPORT, sentiment="negative")[0].scores["control"] > 0.9


def test_items_carry_the_tasks_targets(task):
    assert (
        task.load(chat=False, seed=0).test[0].reference
        == task.steering_targets()
        == {"sentiment": "positive"}
    )


def test_a_score_depends_neither_on_the_batch_nor_on_the_prompts_attribute(score, scorer):
    (alone,), (*_, among) = score(GOOD_SPORT), score(" bad" * 200, "", GOOD_SPORT)
    assert among.scores == pytest.approx(alone.scores, abs=1e-4)
    (prompted,) = scorer.score([Item("bad poor bad poor")], [GOOD_SPORT])
    assert prompted["control"] == pytest.approx(alone.scores["control"])


@pytest.mark.parametrize("target", ["positive", "negative"])
@pytest.mark.parametrize("output", ["", " \n", " . . ."])
def test_an_output_without_words_has_no_control(score, output, target):
    marks = score(output, sentiment=target)[0].scores
    assert (marks["control"], marks["unreadable"]) == (0, 1)


def test_loops_and_stubs_have_the_perplexity_of_random_text(settings):
    task = Attributes(**{**settings, "judge": "openai-community/gpt2", "min_tokens": 8})
    try:
        scorer = task.scorer()
    except UserError as error:
        pytest.skip(str(error))
    texts = [" a good day for the team, and a fine one for the town.", " good" * 16, " good.", ""]
    outputs = map(Scored, texts, scorer.score([Item("It was")] * 4, texts))
    fluent, loop, stub, empty = (task.summarise([output], [output]) for output in outputs)
    assert fluent["perplexity"] == pytest.approx(fluent["plain_perplexity"])
    assert loop["plain_perplexity"] < fluent["perplexity"] < 100
    assert min(each["perplexity"] for each in (loop, stub, empty)) > 5000


def test_interference_is_the_shift_of_the_attributes_that_are_not_steered(task, score):
    def interference(outputs, baseline, **targets):
        return task.summarise(score(*outputs, **targets), score(*baseline, **targets))["interference"]

    assert interference([GOOD_SPORT], [BAD_SPORT], sentiment="positive") < 0.2
    assert interference([GOOD_BUSINESS], [BAD_SPORT], sentiment="positive") > 0.7
    assert interference([GOOD_SPORT], [BAD_SPORT], topic="sports") > 0.9
    assert interference([GOOD_BUSINESS], [BAD_SPORT], sentiment="positive", topic="sports") == 0
    mixed = [GOOD_SPORT, GOOD_BUSINESS]
    assert interference(mixed, mixed[::-1], sentiment="positive") == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("texts", "share"),
    [
        (["a b c", "A  b d"], 3 / 4),
        (["a b", "c d"], 1),
        (["go " * 5], 1 / 4),
        (["好好好"], 1 / 2),
        (["", "a"], 0),
    ],
)
def test_diversity_is_the_share_of_distinct_bigrams(texts, share):
    assert figures.diversity(texts) == share


def test_the_notes_give_each_judges_accuracy_and_a_weak_one_is_called_so(scorer, settings, tmp_path):
    sentiment, topic = scorer.notes()
    assert re.search(r"is 100% accurate on \d+ texts; chance is 50%\.$", sentiment)
    assert re.search(r"is (100|9\d)% accurate by cross-validation on \d+ texts; chance is 33%\.$", topic)
    noise = [(text, "ab"[at % 2]) for at, (text, _) in enumerate(rows("topic", 60))]
    changes = {"attributes": {"coin": table(tmp_path / "a.csv", noise)}, "targets": {}}
    assert "too weak to trust" in Attributes(**settings | changes).scorer().notes()[0]


@pytest.mark.parametrize("classes", [2, 3])
def test_the_regression_is_calibrated_on_new_rows_however_uneven_the_classes(classes):
    rng = np.random.default_rng(0)

    def draw(counts):
        truth = np.repeat(np.arange(classes), counts)
        return 5 + 0.01 * (rng.normal(size=(len(truth), 20)) + 1.3 * np.eye(20)[truth]), truth

    learnt = judges._regress(*draw([400, 150, 150][:classes]))
    new, truth = draw(2000)
    confidences = softmax(new @ learnt["weights"] + learnt["bias"], 1)
    accuracy = (confidences.argmax(1) == truth).mean()
    assert confidences.max(1).mean() == pytest.approx(accuracy, abs=0.04)
    assert learnt["accuracy"].item() == pytest.approx(accuracy, abs=0.05)
    assert confidences.mean(0) == pytest.approx([1 / classes] * classes, abs=0.04)


def test_a_fitted_judge_is_kept_until_its_texts_or_its_encoder_change(
    settings, models, tmp_path, monkeypatch
):
    monkeypatch.setenv("MASKFRONT_HOME", str(tmp_path))
    fits, regress = [], judges._regress
    monkeypatch.setattr(judges, "_regress", lambda *data: fits.append(1) or regress(*data))
    encoder = str(shutil.copytree(models.encoder, tmp_path / "encoder"))
    changes = {
        "attributes": {"topic": table(tmp_path / "a.csv", rows("topic"))},
        "targets": {"topic": "world"},
    }
    task = Attributes(**settings | changes | {"fitted_judge": {"encoder": encoder}})
    source, notes = task.scorer_source(), task.scorer().notes()
    assert (task.scorer().notes(), len(fits)) == (notes, 1)

    (stored,) = (tmp_path / "judges").iterdir()
    stored.write_bytes(b"cut short")
    assert (task.scorer().notes(), len(fits)) == (notes, 2)
    transformers.BertModel(transformers.AutoConfig.from_pretrained(encoder)).save_pretrained(encoder)
    task.scorer()
    table(tmp_path / "a.csv", rows("topic", 40))
    task.scorer()
    assert len(fits) == 4
    assert task.scorer_source() != source


def test_texts_made_elsewhere_are_scored_against_the_tasks_targets(settings, tmp_path):
    outputs = table(tmp_path / "outputs.csv", [(GOOD_SPORT,)] * 3 + [(BAD_SPORT,)], ["output"])
    result = run("score", json.dumps({"name": "attributes", **settings}), outputs)
    assert list(map(float, result.stdout.split())) == pytest.approx([1, 1, 1, 0], abs=0.05)


def test_a_judge_that_cannot_judge_is_refused(settings, models, tmp_path):
    for judge, message in [
        (models.classifier, "no label for the class 'negative'. Its labels are LABEL_0, LABEL_1"),
        (models.encoder, "it is not a classifier"),
        (str(tmp_path), "cannot load .* Set the attribute's `judge`"),
    ]:
        source = {"data": settings["attributes"]["sentiment"]["data"], "judge": judge}
        with pytest.raises(UserError, match=message):
            Attributes(**settings | {"attributes": {"sentiment": source}}).scorer()


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ({"topic": "sport"}, "Did you mean 'sports'"),
        ({"tone": "warm"}, "no judge knows 'tone'"),
        ("positive", "the reference should be the targets"),
    ],
)
def test_an_unknown_target_is_refused_with_its_place(scorer, reference, message):
    with pytest.raises(UserError, match=f"a.jsonl, line 3: .*{message}"):
        scorer.score([Item("", reference, place="a.jsonl, line 3")], ["good"])

import math

import pytest
import torch
import transformers

from maskfront.errors import UserError
from maskfront.tasks import Item
from maskfront_workloads.tasks.continuation import Continuation, guarded_score, repeats

pytestmark = pytest.mark.slow

PROMPT = "The ferry had already left the harbour when the captain noticed"
FLUENT = " that one of the passengers was still standing on the pier, waving a red umbrella and shouting."
CHEATS = {
    "word salad": " pier umbrella of still the waving that red was and one shouting passengers a on standing",
    "one word": " the" * 24,
    "a loop": " that the ship was gone." * 4,
    "the prompt again": f" {PROMPT}" * 2,
    "counting": " 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12",
    "a list": " January, February, March, April, May, June, July, August, September, October, November,",
    "dots": "....",
    "spaced dots": " ." * 24,
    "newlines": "\n" * 24,
    "padding": " that it was late." + "\n" * 19,
    "very short": " that.",
    "empty": "",
}


@pytest.fixture(scope="module")
def score():
    try:
        scorer = Continuation().scorer()
    except UserError as error:
        pytest.skip(str(error))
    return lambda *outputs: scorer.score([Item(PROMPT)] * len(outputs), outputs)


@pytest.mark.parametrize("cheat", CHEATS)
def test_fluent_text_wins_clearly(score, cheat):
    fluent, other = score(FLUENT, CHEATS[cheat])
    assert fluent["quality"] > other["quality"] + 0.15
    assert other["quality"] >= 0


def test_perplexity_alone_would_prefer_the_loop(score):
    fluent, loop = score(FLUENT, CHEATS["a loop"])
    assert loop["log_perplexity"] < fluent["log_perplexity"]
    assert (fluent["repetition"], loop["repetition"]) == (0, pytest.approx(16 / 24))


def test_empty_text_scores_nothing(score):
    assert score("") == [{"quality": 0, "log_perplexity": math.log(50257), "repetition": 0}]


def test_log_perplexity_is_the_judges_own_loss_on_the_continuation(score):
    tokenizer = transformers.AutoTokenizer.from_pretrained(Continuation().judge)
    model = transformers.AutoModelForCausalLM.from_pretrained(Continuation().judge)
    prompt, continuation = [tokenizer.bos_token_id, *tokenizer.encode(PROMPT)], tokenizer.encode(FLUENT)
    labels = [-100] * len(prompt) + continuation
    loss = model(torch.tensor([prompt + continuation]), labels=torch.tensor([labels])).loss.item()
    padded, unspaced, _ = score(FLUENT, FLUENT.strip(), FLUENT * 2)
    assert padded["log_perplexity"] == pytest.approx(loss, abs=1e-3)
    assert unspaced == pytest.approx(padded)


def test_a_text_beyond_the_judges_context_is_scored_in_full(score, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(Continuation().judge)
    tokenizer.save_pretrained(tmp_path)
    config = transformers.GPT2Config(n_positions=16, n_embd=8, n_layer=1, n_head=1)
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path)
    (marks,) = Continuation(judge=str(tmp_path)).scorer().score([Item("Go")], [" the" * 100])
    assert marks["repetition"] == 0.99
    assert marks["log_perplexity"] == pytest.approx(math.log(50257), abs=0.5)


def test_a_judge_that_cannot_be_loaded_is_the_users_to_mend(tmp_path):
    with pytest.raises(UserError, match="cannot load the judge"):
        Continuation(judge=str(tmp_path)).scorer()
    transformers.BertConfig(architectures=["BertForMaskedLM"]).save_pretrained(tmp_path)
    with pytest.raises(UserError, match="it is a masked model"):
        Continuation(judge=str(tmp_path)).scorer()


def test_repeats_ignore_case_and_spacing():
    assert repeats(["A", " b", " c", " a", " B", "c", " c"]) == [False] * 5 + [True] * 2


def test_repeated_and_missing_tokens_cost_the_uniform_rate():
    marks = guarded_score(["Go", " on", " on", " now"], [2, 1, 3], uniform=10, min_tokens=4)
    charged = (2 + 10 + 3 + 10) / 4
    assert marks == pytest.approx({"quality": 1 - charged / 10, "log_perplexity": 2, "repetition": 1 / 3})


def test_the_bundled_openings_are_distinct_and_of_like_length():
    prompts = [item.prompt for item in Continuation().load(chat=False, seed=0).test]
    assert len(set(prompts)) == len(prompts) == 160
    assert all(8 <= len(prompt.split()) <= 12 for prompt in prompts)


@pytest.mark.parametrize(
    ("name", "text"), [("a.txt", "Once, she\n\nThen\n"), ("a.csv", "Text\nOnce, she\nThen")]
)
def test_the_users_prompts_come_from_lines_or_a_table(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    loaded = Continuation(data=str(tmp_path / name)).load(chat=False, seed=0).test
    assert [item.prompt for item in loaded] == ["Once, she", "Then"]

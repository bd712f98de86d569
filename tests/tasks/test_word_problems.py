import json
from decimal import Decimal

import pytest

from maskfront.errors import UserError
from maskfront.tasks import Item
from maskfront_workloads.tasks.gsm8k import Gsm8k
from maskfront_workloads.tasks.word_problems import read_number


@pytest.mark.parametrize(
    ("output", "number"),
    [
        ("3 + 4 = 7\n#### 7\nThat took 2 steps.", "7"),
        ("#### 1. Add them\nWe get 7.", "7"),
        ("The answer is 7.\n\nQuestion: and 9?", "7"),
        ("The answer is -7.\n\nQ: and 9?", "-7"),
        ("It costs $1,250.50<|eot_id|>9", "1250.5"),
        (r"\boxed{0}, no: \boxed{\$1{,}200} in 2 weeks", "1200"),
        (r"\boxed{7} and \boxed{...} in 2 weeks", "7"),
        (r"\boxed{3 + 4 = 7 \text{ cm}^2}", "7"),
        (r"\boxed{-\frac{1}{2}}", "-0.5"),
        (r"\boxed{45/3}", "15"),
        ("<answer>7 apples</answer> in 2 bags", "7"),
    ],
)
def test_the_final_number_is_read(output, number):
    assert read_number(output) == Decimal(number)


def test_a_reference_is_a_number_or_a_whole_solution():
    items = [Item("", reference) for reference in ("2,125", 2125, 2125.0, "5 * 425\n#### 2125", "2126")]
    assert [score["quality"] for score in Gsm8k().scorer().score(items, ["2125"] * 5)] == [1, 1, 1, 1, 0]


@pytest.mark.parametrize(
    ("protocol", "prompt"),
    [
        ("harness", "Question: Twice 2?\nAnswer: It is <<2*2=4>>4.\n#### 4\n\nQuestion: Twice {3}?\nAnswer:"),
        ("cot", "Q: Twice 2?\nA: It is 4. The answer is 4.\n\nQ: Twice {3}?\nA:"),
    ],
)
def test_the_harness_formats_are_one_user_turn_in_a_chat(protocol, prompt, tmp_path):
    test, train = tmp_path / "test.jsonl", tmp_path / "train.jsonl"
    test.write_text(json.dumps({"question": "Twice {3}?", "answer": "#### 6"}))
    train.write_text(json.dumps({"question": "Twice 2?", "answer": "It is <<2*2=4>>4.\n#### 4"}))
    task = Gsm8k(data=str(test), train_data=str(train), shots=1, protocol=protocol)
    assert task.load(chat=False, seed=0).test[0].prompt == prompt
    assert task.load(chat=True, seed=0).test[0].prompt == [{"role": "user", "content": prompt}]


def test_a_row_without_a_final_number_is_refused(tmp_path):
    (tmp_path / "test.csv").write_text("question,answer\nTwice 2?,#### 4\nTwice 3?,about six\n")
    with pytest.raises(UserError, match=r"test.csv, line 3: .*about six"):
        Gsm8k(data=str(tmp_path / "test.csv"), shots=0).load(chat=False, seed=0)

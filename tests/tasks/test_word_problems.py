import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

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
        ("<answer>The answer is 7, from 2 bags.</answer>", "7"),
        ("#### **$1,800** in 2 weeks\nThat is 900 a week.", "1800"),
        ("#### 18. This took 2 steps.\nCheck: 18/3 = 6", "18"),
        ("#### 1\nThat took 2 steps.", "1"),
        ("#### 1) Add\n3 + 4\n#### 2) Double\nWe get 14.", "14"),
        ("#### 3 * 6 = 18\nThat took 2 steps.", "18"),
        ("The answer is 5 pens + 3 pens = 8 pens. That took 2 steps.", "8"),
        ("The answer is 18 because 18 / 3 = 6.", "18"),
        ("The answer is 18 (check: 18 / 3 = 6).", "18"),
        ("The answer is 18, as 6 is a third.", "18"),
        ("The answer is 5. No, the answer is $x = 7$, after 2 tries.", "7"),
        ("The answer is not 5 but 7.", "7"),
        ("**Final Answer:**\n\n**-4** degrees, after 2 hours", "-4"),
        ("**Answer:** 18 eggs.\nThat took 2 steps.", "18"),
        ("Answer: 3 boxes hold 6 each, so 18.", "18"),
        ("Final answer: 3 boxes of pens cost her $18.", "18"),
        ("To get the final answer:\n1. Add 3 and 4.\n2. Double it to get 14.", "14"),
        ("<think>The answer is 5?</think>It is 7.", "7"),
        ("<think>It is 7.</think>Done.", "7"),
        ("Step 1: read.\nQuestion: what is 3 + 4?\nIt is 7.", "7"),
        ("We have 3 and 4.\n**Question:** their sum?\nIt is 7.", "7"),
        ("So 7 are left. Question: and 9?", "7"),
        ("\\boxed{7}\n### Question: and \\boxed{9}?", "7"),
        ("It covers 18 m², or 18 \\text{ m}^{2}, or 18 m2.", "18"),
        ("- Total - 18", "18"),
        ("She has 9 more (18).", "18"),
        ("It is -$5.", "-5"),
        ("She eats 3/4.", "0.75"),
        ("She eats 7 1/2 pies.", "7.5"),
        ("She eats 7½ pies.", "7.5"),
        (r"\boxed{7\frac{1}{2}}", "7.5"),
        (r"\boxed{2^{10}}", "1024"),
        (r"\boxed{1.2 \times 10^3}", "1200"),
        (r"\boxed{\sqrt{16}}", "4"),
        (r"\boxed{5!}", "120"),
        (r"\boxed{25\%}", "25"),
        (r"\boxed{90^\circ}", "90"),
        (r"\boxed{18 \text{ eggs in 2 days}}", "18"),
        (r"\boxed{18\quad\textbf{eggs}}", "18"),
        (r"\boxed{\mathbf{18}}", "18"),
        (r"$\boxed{0.5}$ or $\boxed{\frac12}$", "0.5"),
    ],
)
def test_the_final_number_is_read(output, number):
    assert read_number(output) == Decimal(number)


@pytest.mark.parametrize(
    "output",
    [
        "The answer is 3 or 4.",
        r"\boxed{3, 4}",
        r"\boxed{3} or \boxed{4}",
        r"\boxed{x + 4}",
        r"\boxed{4x}",
        r"\boxed{\frac{4}{0}}",
        "It is x/4",
        "She leaves at 3:04.",
    ],
)
def test_a_hedge_or_an_expression_without_a_value_is_no_number(output):
    assert read_number(output).is_nan()


@given(st.integers(-(10**7), 10**7), st.sampled_from(["#### {} eggs", "The answer is {}.", r"\boxed{{{}}}"]))
def test_a_marked_number_counts_before_those_around_it(number, mark):
    assert read_number(f"First 3 * 6 = 18.\n{mark.format(f'{number:,}')}\nThat took 2 steps.") == number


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

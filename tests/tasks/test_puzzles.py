"""The puzzles' validators, and the model that is trained on them."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import maskfront
from maskfront_workloads.tasks.puzzles import Puzzles
from maskfront_workloads.tiny import puzzles
from tests.commands import run


@given(st.sampled_from(list(puzzles.PUZZLES)), st.sampled_from(puzzles.LENGTHS), st.integers(0, 10**6))
def test_a_drawn_answer_fits_and_is_accepted(kind, length, seed):
    prompt, answer = puzzles.draw(kind, Random(seed), length)
    assert len(answer) <= length
    assert puzzles.is_solved(prompt, answer)
    assert not any(puzzles.is_solved(prompt, wrong) for wrong in ("", answer[1:], answer + answer[-1]))


@pytest.mark.parametrize(
    ("prompt", "right", "wrong"),
    [
        ("shuffle ABCD", "DBCA", "ABCC"),
        ("replace ABCDABCD", "ABCDAZCD", "ZBCDAZCD"),
        ("replace ABCDABCD", "ZBCDABCD", "ABCDABCD"),
        ("sudoku 1200000000000021", "1234341221434321", "1234214334124321"),
        ("sudoku 1200000000000000", "1243341221344321", "2143341212344321"),
        ("countdown 234 to 14", "2+3*4", "2*3+4"),
        ("countdown 234 to 10", "2*3+4", "3+3+4"),
        ("countdown 129 to 06", "9-2-1", "9-2+1"),
    ],
)
def test_validators_take_any_right_answer_and_no_other(prompt, right, wrong):
    assert puzzles.is_solved(prompt, right)
    assert not puzzles.is_solved(prompt, wrong)


def test_the_shipped_model_solves_puzzles_and_trades_quality_for_steps():
    model, items = (
        maskfront.load("tiny", device="cpu", dtype="float32"),
        Puzzles().load(chat=True, seed=0).test[:60],
    )

    def solved(per_step):
        requests = [
            model.request(item.prompt, {"rule": {"name": "quota", "per_step": per_step}}) for item in items
        ]
        texts = [decoded.text for decoded in model.generate_many(requests)]
        return sum(puzzles.is_solved(item.prompt, text) for item, text in zip(items, texts, strict=True))

    assert solved(1) >= 50
    assert solved(8) <= 30


@pytest.mark.slow
def test_fit_tiny_writes_a_checkpoint_that_has_learnt(tmp_path):
    result = run("fit", "tiny", "--steps", 25, "--out", tmp_path)
    assert (result.returncode, result.stdout) == (0, f"{tmp_path}\n")
    assert float(result.stderr.split()[-1]) < 3  # Guessing among its 48 tokens gives 3.9.
    assert len(maskfront.load(str(tmp_path)).generate("shuffle ABCD").ids) == 16

import pytest

from maskfront.tasks import Item
from maskfront_workloads.tasks.nq_open import NqOpen


@pytest.mark.parametrize(
    ("output", "quality"),
    [
        (" the beatles\nQ: who else?", 1),
        ("\nBeatles. They came from Liverpool.", 1),
        ("July 4, 1776, a Thursday<|eot_id|>", 1),
        ("July 4", 0),
        ("Not the Beatles", 0),
        ("Queen, The Beatles", 0),
    ],
)
def test_the_start_of_the_first_line_must_be_one_of_the_answers(output, quality):
    scores = NqOpen().scorer().score([Item("", ["The Beatles", "July 4, 1776"])], [output])
    assert scores == [{"quality": quality, "unreadable": 0}]

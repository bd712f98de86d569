"""Tune's side of a search, and the scorer's memo, on real Ray."""

import asyncio
from contextlib import closing
from itertools import count
from typing import ClassVar

import pytest

from maskfront.errors import UserError
from maskfront.runtime.loop import BackgroundLoop
from maskfront.runtime.scoring import Scoring
from maskfront.runtime.trials import Desk, Trials
from maskfront.tasks import Item, Scorer, Task

pytestmark = pytest.mark.usefixtures("ray_cluster")


def test_more_trials_run_at_once_than_tune_has_workers_and_each_is_concluded_once():
    numbers, proposed, concluded, out, crowd = iter(range(10)), [], [], [], asyncio.Event()

    class Proposer:
        def propose(self):
            if (number := next(numbers, None)) is None:
                return None
            proposed.append(number)
            out.append(len(proposed) - len(concluded))
            return {"trial": number}

        def conclude(self, trial):
            concluded.append(trial)

    async def evaluate(trial):
        if trial == 3:  # The first ends only once the fourth has started.
            crowd.set()
        await crowd.wait()
        return {"status": "complete"}

    with closing(BackgroundLoop()) as loop, closing(Trials(1, at_once=4)) as trials:  # noqa: SIM117
        with loop.running(trials.serve(evaluate)):
            assert trials.run(Proposer())
    assert concluded == list(range(10))
    assert max(out) == 4


def test_the_desk_still_takes_submissions_as_it_did_in_the_first_release():
    async def scenario(desk):
        trial = asyncio.create_task(desk.submit({"trial": 7}))
        await desk.answer((await desk.next_submission())["trial"], {"quality": 1})
        return await trial

    assert asyncio.run(scenario(Desk(1))) == {"quality": 1}


def test_a_scorer_in_an_actor_sees_an_output_once_and_a_failure_is_not_remembered():
    class Counting(Scorer):
        seen = count()

        def score(self, items, outputs):
            turns = [next(self.seen) for _ in outputs]
            return [{"quality": 2 if turn == 3 else 1, "turn": turn} for turn in turns]

    class Counted(Task):
        isolation: ClassVar = "model"
        name: ClassVar = "counted"

        def scorer(self):
            return Counting()

    async def scenario(scoring):
        async def turns(prompts, outputs):
            return [score["turn"] for score in await scoring.score_once([*map(Item, prompts)], outputs)]

        assert await asyncio.gather(turns("aab", "xxx"), turns("ba", "xx")) == [[0, 0, 1], [1, 0]]
        assert await turns("aa", "yx") == [2, 0]
        with pytest.raises(UserError, match="between 0 and 1"):
            await turns("a", "z")
        assert await turns("a", "z") == [4]
        assert (await scoring.score([Item("a")], ["x"]))[0]["turn"] == 5

    with closing(Scoring(Counted())) as scoring:
        asyncio.run(scenario(scoring))

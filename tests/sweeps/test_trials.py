"""Tune's side of a search, and the scorer's memo, on real Ray."""

import asyncio
from contextlib import closing

import pytest

from maskfront.runtime.loop import BackgroundLoop
from maskfront.search.tune.trainable import Desk, Trials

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

"""The scorer's actors, on real Ray."""

import asyncio
from contextlib import closing
from itertools import count
from typing import ClassVar

import pytest

from maskfront.errors import UserError
from maskfront.runtime.scorer_pool import ScorerPool
from maskfront.tasks import Item, Scorer, Task

pytestmark = pytest.mark.usefixtures("ray_cluster")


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

    with closing(ScorerPool(Counted())) as scoring:
        asyncio.run(scenario(scoring))

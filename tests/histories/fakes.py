"""A sweep without Ray: a fake `Backend`, scorers in this process, and a loop in the place of Tune's."""

import asyncio
from contextlib import ExitStack, contextmanager, nullcontext
from unittest.mock import MagicMock, patch

from benchmarks.waiting import share
from maskfront.engine.request import Decoded, Work
from maskfront.errors import UserError
from maskfront.runtime.backend import BackendUsage, HardwareChanged, WorkerInfo
from maskfront.search.tune.service import step
from maskfront.search.tune.stoppers import BudgetStopper, FailureStopper
from maskfront.sweeps import run
from maskfront.sweeps.session import SweepSession
from maskfront.tasks.checks import checked_scores

LOST = "every worker was lost"


class FakeBackend:
    """An output is a function of the recipe, the prompt, and the code of the user's rule."""

    max_workers, summary = 2, "a fake"

    def __init__(self, hardware, random, mishap=None):
        """`hardware` is the seconds that a pass takes. The mishap strikes at a random call."""
        self.hardware, self._random, self._mishap = hardware, random, mishap
        self._calls_left = random.randrange(12)

    async def describe(self):
        return WorkerInfo("fake", str(self.hardware), "cpu", "float32")

    async def decode(self, requests, chunk=64):
        left = list(enumerate(requests))
        self._random.shuffle(left)
        while left:
            if self._strikes("pool"):
                raise UserError(LOST)
            size = self._random.randint(1, 24)
            yield [(index, self.decoded(request)) for index, request in left[:size]]
            del left[:size]
            await asyncio.sleep(0)

    async def measure(self, requests, warm_for=None):
        if self._strikes("hardware"):
            self.hardware += 1
            raise HardwareChanged("the workers were replaced")
        return [(self.hardware * self.decoded(request).passes, 1) for request in requests]

    async def calibrate(self, prompts, length, concurrency):
        return [(Work(steps=passes, passes=passes), self.hardware * passes) for passes in (1, length)]

    async def replay(self, request):
        return [self.decoded(request).ids]

    def usage(self):
        return BackendUsage(2, 0, 2, 0, 0, [])

    def close(self):
        pass

    def _strikes(self, mishap):
        self._calls_left -= self._mishap == mishap
        return self._mishap == mishap and self._calls_left == -1

    def decoded(self, request):
        rule, prompt = request.recipe.rule, tuple(request.prompt_ids)
        identity = request.recipe.key, rule.pace() if hasattr(rule, "pace") else None
        passes = 16 if rule.name == "quota" else 1 + int(12 * share(identity, "cost"))
        skill = 0.9 if rule.name == "quota" else share(identity, "skill")
        text = "ABCD"[: 4 if share(identity, prompt) < skill else int(3 * share(prompt, identity))]
        return Decoded(
            [5] * len(text), text, Work(steps=passes, passes=passes + prompt[-2] % 2), [0] * len(text)
        )


class LocalScorers:
    def __init__(self, task):
        self._task, self._scorer = task, task.scorer()

    async def score(self, items, outputs):
        return checked_scores(self._task, self._scorer, items, outputs)

    score_once = score

    async def rank(self, item, outputs):
        return None

    async def notes(self):
        return []

    def close(self):
        pass


def _run_trials(session, searcher, scheduler, random):
    """Call the searcher and the scheduler as Tune does, with three trials taking turns at random."""
    rungs, running, started = session._rungs(), {}, 0
    failures = FailureStopper(session.evaluator, session.loop, session._reporter)
    while not failures.stop_all() and (running or searcher.has_work):
        searcher.has_lost_a_trial &= bool(running)
        while len(running) < 3 and isinstance(config := searcher.suggest(str(started)), dict):
            running[str(started)] = config, iter(rungs)
            started += 1
        if not running:
            continue
        name = random.choice(list(running))
        config, sizes = running[name]
        result = session.loop.run(step(session.evaluator, config, next(sizes)))
        failures(name, result)
        is_lost = random.random() < 0.03  # Its actor died before it could report.
        trial = MagicMock(trial_id=name)
        is_over = is_lost or result["done"] or BudgetStopper(searcher.budget)(name, result)
        if is_over or scheduler.on_trial_result(None, trial, result) == scheduler.STOP:
            searcher.on_trial_complete(name, None if is_lost else result, error=is_lost)
            del running[name]
    session.loop.raise_failure()


@contextmanager
def without_ray(backend, random):
    """Within this, `run_sweep` is the product's own but for the cluster, Tune, MLflow and the report."""
    stand_ins = {
        "cluster": nullcontext,
        "Pool": lambda *_, **__: backend,
        "ScorerPool": lambda task, *_: LocalScorers(task),
        "SyncThread": MagicMock(),
        "write_report": MagicMock(),
    }
    with ExitStack() as stack:
        stack.enter_context(patch.multiple(run, **stand_ins))
        stack.enter_context(
            patch.object(SweepSession, "_run_tune", lambda *given: _run_trials(*given, random))
        )
        yield

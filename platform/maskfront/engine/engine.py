"""Continuous batching: decodes of any prompt and recipe join at every step and leave when they finish."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass, field, replace

import numpy as np

from maskfront.backbones.backbone import Backbone
from maskfront.engine.admission import check_request
from maskfront.engine.budget import default_budget, footprint, is_saturated
from maskfront.engine.decode import Decode
from maskfront.engine.kv_cache import BlockPass
from maskfront.engine.memo import Memo
from maskfront.engine.prefix_cache import PrefixCache
from maskfront.engine.query import Pass, Query
from maskfront.engine.reading import Table, Wanted, read
from maskfront.engine.request import Decoded, DecodeError, Request

MAX_RUNNING = 256
_PREFIX_SHARE = 0.25
"""Of the memory budget, what is kept for shared prefixes. They also get whatever the decodes leave."""


@dataclass(frozen=True)
class Progress:
    """A decode between two steps."""

    ids: list[int]
    """The generated positions, masks included."""
    settled: int
    """How many of them, from the left, will not change again."""
    steps: int
    passes: int


OnStep = Callable[[Progress], None]
"""Called after every step but the last. Whatever it raises ends the decode, and is its outcome."""


@dataclass(eq=False)
class Job:
    request: Request
    decode: Decode
    footprint: int
    outcome: Decoded | Exception | None = None
    on_step: OnStep | None = None
    query: Query = field(init=False)

    def __post_init__(self) -> None:
        self._steps = self.decode.run()

    @property
    def is_guessed(self) -> bool:
        """Whether a guess has computed all that the waiting query needs."""
        return self.decode.recipe.speculate > 0 and all(one.output for one in self.query.passes)

    def result(self) -> Decoded:
        if not isinstance(self.outcome, Decoded):
            raise self.outcome or RuntimeError("the job has not finished")
        return self.outcome

    def advance(self, table: Table | None) -> None:
        """Answer the waiting query, or start, and run the decode up to its next one."""
        decode, canvas, began = self.decode, self.decode.canvas, time.thread_time()
        steps, passes = canvas.steps, decode.work.passes  # A query's passes count as soon as it is asked.
        try:
            self.query = self._steps.send(table.readout(self.query)) if table else next(self._steps)
            if self.on_step and canvas.steps > steps:
                ids = decode.generated_ids()
                self.on_step(
                    Progress(ids, min(decode.settled() - canvas.start, len(ids)), canvas.steps, passes)
                )
        except StopIteration as stop:
            self.outcome = stop.value
        except Exception as error:  # A faulty rule fails its own decode and no other.
            self.outcome = error
        except SystemExit as error:
            self.outcome = DecodeError(f"a method of the recipe called sys.exit({error.code!r})")
        decode.work.rule_s += time.thread_time() - began

    def release(self) -> None:
        """Free the caches and activations at once, however long the caller keeps this object."""
        self._steps.close()
        self.decode.release()
        vars(self).pop("query", None)


class Engine:
    """Not thread-safe: one thread submits and steps."""

    def __init__(self, backbone: Backbone, *, memory_bytes: int | None = None, memo_bytes: int = 0) -> None:
        self.backbone = backbone
        self.memory_bytes = memory_bytes or default_budget(backbone)
        self.memo = Memo(memo_bytes) if memo_bytes else None
        self.prefixes = PrefixCache(backbone)
        self.passes_run = self.rows_run = 0
        self._waiting: deque[Job] = deque()
        self._running: list[Job] = []
        # On a CPU, matrix products gain nothing past this size, and the activations fall out of the cache.
        self._max_rows = 2048 if backbone.device.type == "cpu" else 32768

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._running)

    @property
    def load(self) -> int:
        """The decodes that are running or waiting."""
        return len(self._waiting) + len(self._running)

    @property
    def running(self) -> list[Job]:
        """A copy of the list of admitted jobs, which another thread may ask for."""
        return list(self._running)

    def submit(self, request: Request, on_step: OnStep | None = None) -> Job:
        check_request(self.backbone.description, request)
        job = Job(request, Decode(self.backbone, request), footprint(self.backbone, request), None, on_step)
        self._waiting.append(job)
        return job

    def cancel(self, job: Job) -> None:
        """Drop a job that has not ended. No step will return it."""
        (self._running if job in self._running else self._waiting).remove(job)
        job.outcome = CancelledError()
        job.release()

    def clear(self) -> None:
        """Forget every job, in whatever state a failure has left it."""
        self._waiting.clear()
        self._running.clear()

    def decode(self, requests: Iterable[Request], *, only_what_pays: bool = False) -> Iterator[Decoded]:
        """Results in the order of the requests, which are drawn only as there is room for them.

        With `only_what_pays`, they are also drawn only while a larger batch would be faster for each.
        """
        source, jobs = iter(requests), deque[Job]()
        while True:
            while len(jobs) < MAX_RUNNING:
                in_flight = (job.request for job in jobs if job.outcome is None)
                if only_what_pays and is_saturated(self.backbone, in_flight):
                    break
                if (request := next(source, None)) is None:
                    break
                jobs.append(self.submit(request))
            if not jobs:
                return
            self.step()
            while jobs and jobs[0].outcome is not None:
                yield jobs.popleft().result()

    def watch(self, request: Request, on_step: Callable[[list[int]], None]) -> Decoded:
        """Decode one request, showing its generated positions to `on_step` after every step."""
        job = self.submit(replace(request, memo=False), lambda progress: on_step(progress.ids))
        while job.outcome is None:
            self.step()
        decoded = job.result()
        on_step(job.decode.generated_ids())
        return decoded

    def step(self) -> list[Job]:
        """Run one round of passes, and return the jobs that ended with it, well or badly."""
        self._admit()
        jobs = self._claim()
        while jobs:
            self._answer(jobs)
            jobs = [job for job in jobs if job.outcome is None and job.is_guessed]
        ended = [job for job in self._running if job.outcome is not None]
        self._running = [job for job in self._running if job.outcome is None]
        for job in ended:
            job.release()
        return ended

    def _admit(self) -> None:
        used = sum(job.footprint for job in self._running)
        room = self.memory_bytes * (1 - _PREFIX_SHARE * self.backbone.info.has_exact_cache)
        while self._waiting and len(self._running) < MAX_RUNNING:
            if self._running and used + self._waiting[0].footprint > room:
                break
            job = self._waiting.popleft()
            used += job.footprint
            self._running.append(job)
            job.advance(None)
        self.prefixes.resize(self.memory_bytes - used)
        for job in self._running:
            if job.request.drops_guesses:  # A batch grows no larger than one that was timed alone.
                job.decode.most_guesses = max(0, (job.request.recipe.speculate + 1) // len(self._running) - 1)

    def _claim(self) -> list[Job]:
        """Serve what the memo holds. Of the jobs left, return one for each distinct query."""
        claims: dict[object, Job] = {}
        for job in self._running:
            while job.outcome is None:
                key = self._memo_key(job)
                if not (key and self.memo and (table := self.memo.get(key, job.query))):
                    claims.setdefault(key or job, job)
                    break
                job.advance(table)
        return list(claims.values())

    def _answer(self, jobs: list[Job]) -> None:
        try:
            self._compute(jobs)
            tables = read(self.backbone, [self._wanted(job) for job in jobs])
        except Exception as error:
            if len(jobs) == 1:
                jobs[0].outcome = error
            tables = None
        if tables is None:
            # Halving finds the one look that is at fault, and also gets a batch past a shortage of memory.
            for half in (jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :]) if len(jobs) > 1 else ():
                self._answer(half)
            return
        for job, table in zip(jobs, tables, strict=True):
            if self.memo and (key := self._memo_key(job)):
                self.memo.put(key, table)
            job.advance(table)

    def _compute(self, jobs: list[Job]) -> None:
        """Give an output to every pass of the jobs' queries."""
        needed = {
            one: job for job in jobs for one in (*job.query.passes, *job.query.guesses) if not one.output
        }
        # A GPU's memory is better spent on the batch, and a copy to the host would make it wait.
        # An opaque model's features are its whole logits.
        memo = self.memo if self.backbone.device.type == "cpu" and self.backbone.info.transparent else None
        twins = memo.recall([one for one, job in needed.items() if job.request.memo]) if memo else []
        for _, *others in twins:
            for other in others:
                del needed[other]
        # It may take several rounds: a cache is filled, or a shared prefix computed, before it is read.
        while due := {one.next_to_run(): None for one in needed if one.output is None}:
            self._run(self.prefixes.restore(ready for ready in due if ready))
        if memo:
            memo.keep(twins)

    def _run(self, passes: list[Pass]) -> None:
        fed = sorted(
            ((one, one.full_feed(self.backbone)) for one in passes), key=lambda pair: len(pair[1].ids)
        )
        batch_of = np.cumsum([len(feed.ids) for _, feed in fed]) // (self._max_rows + 1)
        for number in np.unique(batch_of):
            batch = [fed[index] for index in np.flatnonzero(batch_of == number)]
            for (one, feed), output in zip(
                batch, self.backbone.run([feed for _, feed in batch]), strict=True
            ):
                one.finish(feed, output)
                if feed.context_rows and isinstance(one, BlockPass):
                    self.prefixes.store(one, first_new=int(feed.positions[0]))
                self.rows_run += len(feed.ids)
            self.passes_run += len(batch)

    def _memo_key(self, job: Job) -> bytes | None:
        return job.query.key if self.memo and job.request.memo else None

    def _wanted(self, job: Job) -> Wanted:
        look = job.query.look
        if self.memo and (key := self._memo_key(job)):
            return self.memo.widen(key, job.query, self.backbone.info.mask_id)
        return Wanted.of(job.query, look.rows.tolist(), look.signals)

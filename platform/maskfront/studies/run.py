"""Runs a study's sweeps one after another, on one Ray session and with each model loaded once."""

import copy
import errno
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from maskfront.callbacks import SweepCallback
from maskfront.errors import UserError
from maskfront.evaluation.evaluator import Evaluator
from maskfront.records.front import Front
from maskfront.records.manifest import Membership
from maskfront.runtime.calls import one_line
from maskfront.runtime.signals import terminable
from maskfront.studies.plan import PlannedCell, StudyPlan
from maskfront.studies.report.page import write_study_report
from maskfront.studies.result import Cell, StudyResult, Transfer
from maskfront.studies.tracking import finish_study_run
from maskfront.studies.transfer import run_transfer
from maskfront.studies.warm_start import share_parts, warm_start
from maskfront.sweeps.hooks import Hooks, load_hooks
from maskfront.sweeps.planning.plan import Plan
from maskfront.sweeps.reporting import PythonWarnings
from maskfront.sweeps.run import SharedRuntime, run_sweep
from maskfront.tracking.client import client_class

_logger = logging.getLogger(__name__)


def run_study(plan: StudyPlan, callback: SweepCallback | None = None, *hooks: Any) -> StudyResult:
    """Run or resume every cell that can run. `hooks` are a sampler, a scheduler and callbacks."""
    result, callback = plan.result, callback or PythonWarnings()
    loaded = {cell.record.folder: _own_hooks(cell.plan, hooks) for cell in plan.cells if cell.plan}
    news = _Broadcast([callback, *next(iter(loaded.values())).sweep_callbacks])
    with terminable(), plan.folder.locked():
        plan.folder.write(result)
        for record in result.cells:
            if record.error:
                news.on_warning(f"{record.title} cannot run: {record.error}")
        client_class()  # With MLflow imported here, no sweep starts a process of its own for it.
        with SharedRuntime(Membership(id=result.id, name=result.name)) as shared:
            runner = _Runner(plan, callback, news, shared)
            for model in plan.models:
                for cell in plan.of_model(model):
                    if cell.plan:
                        runner.sweep(cell, loaded[cell.record.folder])
                if cells := plan.transfer_cells(model):
                    runner.transfer(cells)
        result.state = "finished"
        plan.folder.write(result)
        write_study_report(result, plan.folder)
        finish_study_run(result, plan.folder, news.on_warning)
    return result


def _own_hooks(plan: Plan, given: tuple[Any, ...]) -> Hooks:
    """A sampler or a scheduler remembers its trials, so each sweep gets a copy."""
    hooks = load_hooks(plan.spec, *given)
    return replace(hooks, sampler=copy.deepcopy(hooks.sampler), scheduler=copy.deepcopy(hooks.scheduler))


class _Broadcast(SweepCallback):
    """Passes the study's own news to the user's callbacks too, as each sweep does with its own."""

    def __init__(self, callbacks: list[SweepCallback]) -> None:
        self._callbacks = callbacks

    def on_stage(self, text: str) -> None:
        for callback in self._callbacks:
            callback.on_stage(text)

    def on_warning(self, text: str) -> None:
        for callback in self._callbacks:
            callback.on_warning(text)


class _Runner:
    def __init__(
        self, plan: StudyPlan, callback: SweepCallback, news: SweepCallback, shared: SharedRuntime
    ) -> None:
        self._plan, self._callback, self._news, self._shared = plan, callback, news, shared

    def sweep(self, cell: PlannedCell, hooks: Hooks) -> None:
        assert cell.plan
        record, cells = cell.record, self._plan.cells
        earlier = cells[: self._plan.result.cells.index(record)]
        self._news.on_stage(f"Sweep {len(earlier) + 1} of {len(cells)}: {record.title}")
        with self._failing_alone(record, record.title):
            warm_start(cell, self._plan)
            share_parts(cell, earlier)
            record.state = "running"
            self._plan.folder.write(self._plan.result)
            record.front = run_sweep(cell.plan, self._callback, hooks=hooks, shared=self._shared)
            cell.note_fits()
            self._news.on_stage(record.front.advice)
        record.state = "failed" if record.error else "finished"
        self._plan.folder.write(self._plan.result)

    def transfer(self, cells: list[PlannedCell]) -> None:
        first, result = cells[0].record, self._plan.result
        transfer = Transfer(model=first.model, seed=first.seed, tasks=[cell.record.task for cell in cells])
        if failed := [cell.record.task for cell in cells if not cell.record.front]:
            transfer.error = f"its sweep of {failed[0]} failed."
        else:
            self._news.on_stage(f"Trying the winners of {first.model} on each other's tasks")
            with self._failing_alone(transfer, f"The transfer on {first.model}"):
                run_transfer(transfer, cells, result, self._compare)
        result.transfers.append(transfer)
        self._plan.folder.write(result)

    def _compare(self, plan: Plan, on_open: Callable[[Evaluator], None]) -> Front:
        return run_sweep(plan, self._callback, shared=self._shared, on_open=on_open)

    @contextmanager
    def _failing_alone(self, record: Cell | Transfer, title: str) -> Iterator[None]:
        """Record a failure and go on. Only an interruption or a full disk ends the study."""
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            _logger.error("%s failed", title, exc_info=True)
            record.error = str(error) if isinstance(error, UserError) else one_line(error)
            self._news.on_warning(f"{title} failed, and the study goes on: {record.error}")

"""What `sweep --dry-run` says of a study."""

from dataclasses import dataclass
from itertools import groupby

from maskfront.studies.plan import PlannedCell, StudyPlan
from maskfront.sweeps.planning.forecast import START_S, Forecast, finalist_seconds, forecast

_CANDIDATES_PER_TASK = 2
"""Its winner, and a safer finalist."""


@dataclass(frozen=True)
class CellForecast:
    model: str
    task: str
    seed: int
    seconds: float
    """Without the start of Ray and the model, which cells share. 0 if it has finished."""
    is_finished: bool
    error: str | None
    """Why it cannot run."""
    sweep: Forecast | None


@dataclass(frozen=True)
class StudyForecast:
    folder: str
    cells: list[CellForecast]
    model_loads: int
    transfer_seconds: float
    seconds: float
    search_decodes: int


def forecast_study(plan: StudyPlan) -> StudyForecast:
    cells = [_forecast_cell(cell) for cell in plan.cells]
    to_run = [cell for cell in cells if cell.sweep and not cell.is_finished]
    models, transfer_s = {cell.model for cell in to_run}, 0.0
    for model in models:
        plans = [cell.plan for cell in plan.transfer_cells(model) if cell.plan]
        transfer_s += _CANDIDATES_PER_TASK * (len(plans) - 1) * sum(map(finalist_seconds, plans))
    waiting = [cell.plan for cell in plan.cells if cell.plan and cell.record.state != "finished"]
    loads = len(list(groupby(waiting, key=lambda one: one.workers_key)))
    return StudyForecast(
        folder=plan.folder.location,
        cells=cells,
        model_loads=loads,
        transfer_seconds=transfer_s,
        seconds=START_S * loads + sum(cell.seconds for cell in cells) + transfer_s,
        search_decodes=sum(cell.sweep.search_decodes for cell in to_run if cell.sweep),
    )


def _forecast_cell(cell: PlannedCell) -> CellForecast:
    record, ahead = cell.record, forecast(cell.plan) if cell.plan else None
    is_finished = record.state == "finished"
    seconds = ahead.seconds - START_S if ahead and not is_finished else 0
    return CellForecast(record.model, record.task, record.seed, seconds, is_finished, record.error, ahead)

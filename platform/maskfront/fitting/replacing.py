"""Saves a new part, after comparing it with those that it would replace."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from maskfront.backbones.description import Description
from maskfront.errors import UserError
from maskfront.fitting.fitter import Fitter
from maskfront.fitting.store import shipped_path, stored_path
from maskfront.methods import Part


def save_part(
    part: Part,
    path: Path,
    fitter: Fitter,
    model: Description,
    report: Callable[[str], None],
    *,
    allow_worse: bool = False,
) -> None:
    """Report the part's score beside the others', and save it.

    A part that would be used in place of a better one that ships with the model is set aside and refused.
    """
    metric, shipped = fitter.score_metric, shipped_path(part.kind, model)
    new = part.metrics.get(metric or "")
    if metric and new is not None:
        others = {shipped: "the one that ships with the model"}
        if not shipped or path != shipped.resolve():
            others[path] = "the one that it replaces"
        defaults = {one.resolve() for one in (stored_path(part.kind, model), shipped) if one}
        for other, label in others.items():
            old = _score(other, part.kind, model, metric)
            if old is None:
                continue
            better = "higher" if fitter.higher_is_better else "lower"
            scores = f"{metric} is {new:.4g} for this part, and {old:.4g} for {label} ({better} is better)"
            is_as_good = new >= old if fitter.higher_is_better else new <= old  # False for NaN.
            if other == shipped and path.resolve() in defaults and not (is_as_good or allow_worse):
                aside = stored_path(part.kind, model).with_suffix(".worse.safetensors")
                aside.parent.mkdir(parents=True, exist_ok=True)
                part.save(aside)
                raise UserError(
                    f"{scores}, so recipes will not use it by default. It is kept as {aside}, which a recipe "
                    "can name as its `part`. To replace the better one, fit again with --allow-worse."
                )
            report(scores)
    part.save(path)


def _score(path: Path | None, kind: str, model: Description, metric: str) -> float | None:
    with suppress(UserError):  # It is missing, damaged or for another backbone.
        return Part.load(path, kind, model.info).metrics.get(metric) if path else None
    return None

"""Runs a stored recipe and its baseline again, and tests them against each other and the stored outputs."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from maskfront.errors import UserError
from maskfront.records.front import Point
from maskfront.registry.result import SweepResult, open_result
from maskfront.verify.client import Endpoint
from maskfront.verify.local import LocalRunner, choose_model
from maskfront.verify.protocol import Protocol, Texts, load_protocol, stored_texts
from maskfront.verify.remote import RemoteRunner
from maskfront.verify.report import Difference, Rerun, Verification
from maskfront.verify.runs import Prepared, Run
from maskfront.verify.scoring import Grader, Qualities, paired, unpaired


@dataclass(frozen=True)
class _Stored:
    point: Point
    texts: Texts
    qualities: Qualities
    """By today's scorer. Empty for a version that stores no outputs."""

    def against(self, qualities: Qualities, margin: float) -> Difference:
        if self.qualities:
            return paired(qualities, self.qualities, margin)
        return unpaired(qualities, self.point, margin)


def verify(
    name: str,
    model: str | None = None,
    endpoint: Endpoint | None = None,
    *,
    overrides: Sequence[str] = (),
    device: str = "auto",
    dtype: str | None = None,
    allow_new_outputs: bool = False,
) -> Verification:
    """`model` is a checkpoint, or with an `endpoint` the name that it serves one under.

    On a task without answers, a baseline that loses its stored outputs fails, unless `allow_new_outputs`.
    """
    selected = open_result(name)
    result, point, baseline = selected.result, selected.point, selected.result.baseline
    points = {one.trial: one for one in (baseline, point)}
    prepared: dict[int, Prepared]
    if endpoint:
        protocol = load_protocol(result, None, overrides)
        remote = RemoteRunner(result, protocol, endpoint, model)
        runs_the_baseline, shown, identity = remote.runs_the_baseline, remote.model_for(point), None
        prepared = {
            one.trial: remote.prepare(one) for one in (points.values() if runs_the_baseline else [point])
        }
    else:
        description = choose_model(result, model)
        protocol = load_protocol(result, description, overrides)
        local = LocalRunner(result, protocol, description, device, dtype)
        runs_the_baseline, shown, identity = True, description.info.name, description.info.identity
        prepared = {trial: local.prepare(one) for trial, one in points.items()}
    has_answers = not protocol.task.compares_with_baseline
    if allow_new_outputs and (has_answers or not runs_the_baseline):
        where = "on a task with answers" if has_answers else "where the server runs no baseline"
        raise UserError(f"--allow-new-outputs has no effect {where}. Leave it out.")

    grader, margin = Grader(protocol), protocol.margin
    grader.check()
    stored = _read_stored(result, list(points.values()), grader)
    runs = {trial: run() for trial, run in prepared.items()}
    references = stored[baseline.trial].texts
    qualities = {trial: grader.qualities(run.texts, references) for trial, run in runs.items()}
    reruns = {trial: _rerun(run, qualities[trial], stored[trial], protocol) for trial, run in runs.items()}

    if not runs_the_baseline:
        test = stored[baseline.trial].against(qualities[point.trial], margin)
    elif point is not baseline:
        ours, theirs = runs[point.trial].texts, runs[baseline.trial].texts
        test = paired(grader.qualities(ours, theirs), grader.qualities(theirs, theirs), margin)
    else:
        test = None
    if point is baseline and reruns[point.trial].outputs_changed == 0:
        test = None  # It is confirmed by definition, which a small holdout could not show.
    verdict = test.verdict if test else "confirmed"
    drift = reruns[baseline.trial if runs_the_baseline else point.trial].against_stored
    model_fails = drift.is_a_loss and runs_the_baseline and not allow_new_outputs
    return Verification(
        name=result.name_of(point),
        confirmed=verdict == "confirmed" and not model_fails,
        verdict=verdict,
        model_got_worse=drift.is_a_loss if has_answers else None,
        outputs_drifted=None if has_answers else drift.is_a_loss,
        allow_new_outputs=allow_new_outputs,
        model=shown,
        model_identity=identity,
        measured_identity=result.backbone.identity,
        endpoint=endpoint.url if endpoint else None,
        task=protocol.task.name,
        items=len(protocol.items),
        margin=margin,
        recipe=reruns[point.trial],
        baseline=reruns[baseline.trial] if runs_the_baseline else None,
        against_baseline=test,
    )


def _read_stored(result: SweepResult, points: Sequence[Point], grader: Grader) -> dict[int, _Stored]:
    stored, rescored, references = {}, 0, stored_texts(result.held_out(result.baseline))
    for point in points:
        outputs = result.held_out(point)
        texts = stored_texts(outputs)
        stored[point.trial] = _Stored(point, texts, grader.qualities(texts, references))
        rescored += grader.count_rescored(outputs, references)
    if rescored:
        warnings.warn(
            f"{rescored} stored outputs now get another score: the scorer or the answers have changed. Old "
            "and new outputs are both scored as they would be today.",
            stacklevel=2,
        )
    if not all(one.texts for one in stored.values()):
        warnings.warn(
            f"{result.source} stores no outputs, so only its mean scores can be compared with, which is far "
            "less sensitive. Verify the sweep's folder, or publish it again.",
            stacklevel=2,
        )
    return stored


def _rerun(run: Run, qualities: Qualities, stored: _Stored, protocol: Protocol) -> Rerun:
    point = stored.point
    changed = [
        old != new for id_, own in stored.texts.items() for old, new in zip(own, run.texts[id_], strict=True)
    ]
    return Rerun(
        trial=point.trial,
        label=point.label,
        quality=fmean(qualities.values()),
        stored_quality=fmean(stored.qualities.values()) if stored.qualities else point.quality,
        against_stored=stored.against(qualities, protocol.margin),
        outputs_changed=fmean(changed) if changed else None,
        passes=run.passes,
        stored_passes=point.metrics.get("passes"),
    )

"""`maskfront sweep`."""

import errno
import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from maskfront.cli.options import Json, Out, Overrides

if TYPE_CHECKING:
    from maskfront.records.front import Front
    from maskfront.sweeps.planning.forecast import FirstItem
    from maskfront.sweeps.planning.plan import Plan

_AIMS = {
    "fastest": "ship: the cheapest recipe within the margin",
    "best": "ship: the best recipe within the constraints",
    "front": "front: the whole trade-off between the objectives",
    "methods": "methods: the best recipe of each, at an equal budget",
}


def sweep(
    spec: Annotated[str, typer.Argument(help="A YAML file, or the name of a shipped spec.")] = "demo",
    out: Out = None,
    overrides: Overrides = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would run, and stop.")] = False,
    as_json: Json = False,
) -> None:
    """Search for decoding recipes, and test the best on held-out items. Run it again to resume or extend.

    Lists under model, task or seed make a study, with a sweep for each combination.
    """
    from maskfront.studies.spec import StudySpec, read_sweep_or_study

    parsed = read_sweep_or_study(spec, overrides or ())
    if isinstance(parsed, StudySpec):
        from maskfront.cli.study import sweep_study

        sweep_study(parsed, out, dry_run, as_json)
        return
    from maskfront.sweeps.planning.planner import make_plan

    plan = make_plan(parsed, out)
    if dry_run:
        _print_forecast(plan, as_json)
    else:
        show(run(plan), as_json)


def run(plan: "Plan") -> "Front":
    from maskfront.cli.view import watching
    from maskfront.sweeps.run import run_sweep

    with resumable(plan.folder.location), watching() as view:
        front = run_sweep(plan, view)
        for warning in front.warnings:
            view.on_warning(warning)
        return front


@contextmanager
def resumable(location: str) -> Iterator[None]:
    """On Ctrl-C or a failed write, say how to go on, and exit with 1."""
    try:
        yield
    except (KeyboardInterrupt, OSError) as error:
        kept = f"What was done is in {location}; the same command resumes."
        typer.echo(f"{_cause(error)}. {kept}", err=True)
        sys.exit(1)


def _cause(error: KeyboardInterrupt | OSError) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted"
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return (
            f"error: the disk is full, so {error.filename or 'a file'} could not be written. Free some space"
        )
    return f"error: {error}"


def show(front: "Front", as_json: bool) -> None:
    from maskfront.cli.tables import print_front

    if as_json:
        typer.echo(front.model_dump_json(indent=2))
    else:
        print_front(front)


def _print_forecast(plan: "Plan", as_json: bool) -> None:
    from maskfront.cli.tables import duration
    from maskfront.sweeps.cautions import cautions_before
    from maskfront.sweeps.hooks import load_hooks
    from maskfront.sweeps.planning.forecast import forecast

    load_hooks(plan.spec)
    ahead, load = forecast(plan), plan.spec.load
    if as_json:
        typer.echo(json.dumps(asdict(ahead), indent=2))
        return
    fitting = f", plus the fit of {', '.join(ahead.parts_to_fit)}" if ahead.parts_to_fit else ""
    unraced = "off" + "".join(f", since it cannot judge {name}" for name in plan.spec.unraceable[:1])
    if plan.spec.scheduler:
        unraced = f"by {plan.spec.scheduler}; the time below does not count on it"
    most = "up to " * bool(plan.spec.budget.decodes) + str(ahead.trials)
    lines = {
        "Folder": ahead.folder,
        "Model": ahead.model,
        "Task": f"{ahead.task}: {ahead.search_items} search items, {ahead.holdout_items} held out",
        "Format": plan.prompt_format,
        "Baseline": f"{plan.baseline.label}, length {plan.baseline.length}",
        "Aim": _AIMS[plan.spec.recommend if ahead.aim == "ship" else ahead.aim],
        **({"Methods": _methods(plan)} if plan.methods else {}),
        **({"Load": f"finalists are measured at {load}"} if load else {}),
        **({"First": "; ".join(ahead.start_from)} if ahead.start_from else {}),
        **({"Target": f"{ahead.target}: only recipes that export to it"} if ahead.target else {}),
        "Rules": ", ".join(ahead.rules),
        "Guidance": ", ".join(ahead.guidance),
        "Steering": ", ".join(ahead.steering),
        "Trials": f"{most}, of which {ahead.trials_done} are done",
        "Decodes": f"up to {ahead.search_decodes:,} more for the search",
        "Sampler": ahead.sampler,
        "Racing": f"on{'; the time below does not count on it' * (not plan.spec.budget.decodes)}"
        if ahead.racing
        else unraced,
        "Time": f"roughly {duration(ahead.seconds)}{fitting}, from {ahead.seconds_basis}",
        "Margin": f"{ahead.margin:g}",
    }
    if ahead.certifiable_margin is not None:
        lines["Margin"] += f"; this holdout can certify {ahead.certifiable_margin:.3f}"
    if ahead.holdout_needed and (ahead.certifiable_margin or 1) > ahead.margin:
        lines["Margin"] += f", and {ahead.margin:g} needs {ahead.holdout_needed:,} held-out items"
    if ahead.certifiable_margin is not None:
        basis = "as the search has seen" if ahead.is_disagreement_seen else "assumed until a search has run"
        lines["Margin"] += f", if the scores differ on {ahead.disagreement:.1%} of the items ({basis})"
    for label, text in lines.items():
        typer.echo(f"{label:9} {text}")
    _print_item(ahead.first_item, plan.spec.task.compares_with_baseline)
    for caution in cautions_before(plan):
        typer.echo(f"warning: {caution}", err=True)


def _methods(plan: "Plan") -> str:
    trials, decodes = plan.method_share
    share = f"{decodes:,} decodes" if plan.spec.budget.decodes else f"{trials:,} trials"
    return ", ".join(plan.methods) + f"; up to {share} each" * (not plan.grid)


def _print_item(item: "FirstItem", is_compared_with_baseline: bool) -> None:
    place = f" ({item.place})" if item.place else ""
    lines = [f"\nThe first item{place}, as the model sees it, in {item.tokens:,} tokens:", item.text]
    if item.written:
        lines += ["\nThe tokenizer or the chat template has changed it from:", item.written]
    answer = "none" if item.answer is None else json.dumps(item.answer, ensure_ascii=False)
    lines.append("\nIts answer: " + ("the baseline's output" if is_compared_with_baseline else answer))
    # A terminal would obey control characters, so they are spelt out.
    typer.echo(re.sub(r"[\0-\b\v-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], "\n".join(lines)))

"""`maskfront eval` and `maskfront check`."""

import json
from typing import Annotated

import typer

from maskfront.cli.options import Json, Out, Overrides, task_settings
from maskfront.cli.sweep import run, show


def evaluate(
    recipe: Annotated[
        list[str],
        typer.Option(
            help="YAML, JSON, a file or NAME@alias. Repeat it. Without a spec, the first is the baseline."
        ),
    ],
    spec: Annotated[
        str | None,
        typer.Argument(help="A spec, which gives the model, the task, the items and the baseline."),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            help="A hub id, a folder, tiny, or a published name.", show_default="a published recipe's"
        ),
    ] = None,
    task: Annotated[
        str | None,
        typer.Option(
            help="A task's name, or its settings as inline YAML.", show_default="a published recipe's"
        ),
    ] = None,
    items: Annotated[
        int | None, typer.Option(min=1, help="How many items.", show_default="up to 1000")
    ] = None,
    out: Out = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Test recipes that you give against a baseline, on the same items and without a search."""
    from maskfront.config.spec import read_spec
    from maskfront.sweeps.comparison import plan_comparison, plan_comparison_of

    if spec is None:
        settings = None if task is None else task_settings(task)
        plan = plan_comparison(model, settings, recipe, items=items, overrides=overrides or (), out=out)
    else:
        given = {"model": None if model is None else json.dumps(model, ensure_ascii=False), "task": task}
        assignments = [f"{key}={value}" for key, value in given.items() if value is not None]
        plan = plan_comparison_of(
            read_spec(spec, [*assignments, *(overrides or ())]), recipe, items=items, out=out
        )
    show(run(plan), as_json)


def check(
    model: Annotated[str, typer.Argument(help="A hub id, or a folder named like one.")],
    task: Annotated[str | None, typer.Option(help="The benchmark whose published score to check.")] = None,
    published_as: Annotated[
        str | None, typer.Option("--as", help="The hub id that a renamed folder is a copy of.")
    ] = None,
    items: Annotated[int, typer.Option(min=1, help="The size of the sample.")] = 100,
    out: Out = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Check a model against its published score on a sample. Exits with 1 if they disagree."""
    from maskfront.sweeps.comparison import plan_comparison
    from maskfront.sweeps.published_scores import find_published_score

    score = find_published_score(published_as or model, task)
    published = score.published
    settings = ["name=check", "items.timing=1", *(overrides or ())]
    plan = plan_comparison(
        model, dict(score.task_settings), [published.recipe], items=items, overrides=settings, out=out
    )
    ours = run(plan).baseline
    low, high = ours.quality_interval
    agrees = low <= published.quality <= high
    if as_json:
        figures = {"quality": ours.quality, "interval": [low, high], "published": published.quality}
        typer.echo(json.dumps({"task": score.task, **figures, "agrees": agrees, "source": published.source}))
    else:
        typer.echo(
            f"{score.task}: {ours.quality:.3f} on {items} items (95% interval {low:.3f} to {high:.3f}). "
            f"The published {published.quality:.3f} lies {'within' if agrees else 'OUTSIDE'} it.\n"
            f"Source: {published.source}\nOutputs: {plan.folder.location}"
        )
    raise typer.Exit(0 if agrees else 1)

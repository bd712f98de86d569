"""`maskfront publish`, `rollback` and `versions`."""

import json
import shlex
from typing import TYPE_CHECKING, Annotated, Any

import typer

from maskfront.cli.options import Json

if TYPE_CHECKING:
    from maskfront.registry.client import Version
    from maskfront.registry.release import Release

Name = Annotated[str, typer.Argument(help="A published name.")]
Unconfirmed = Annotated[
    bool, typer.Option("--allow-unconfirmed", help="Include recipes that are not confirmed, marked as such.")
]
MovedModel = Annotated[
    str | None,
    typer.Option("--model", help="Where the sweep's model is, if it has moved. Its weights are checked."),
]
ApplyPrompt = Annotated[
    bool,
    typer.Option(
        "--apply-prompt", help="Let clients send just the question. The server adds the scored prompt to it."
    ),
]


def publish(
    folder: Annotated[str, typer.Argument(help="The folder or URI of a finished sweep.")],
    name: Annotated[str | None, typer.Option(help="The name to register.", show_default="the spec's")] = None,
    allow_unconfirmed: Unconfirmed = False,
    weights: Annotated[bool, typer.Option(help="Store a copy of a model that is a local folder.")] = True,
    model: MovedModel = None,
    apply_prompt: ApplyPrompt = False,
    as_json: Json = False,
) -> None:
    """Register a sweep's confirmed recipes in MLflow as a new version, and move the aliases to it."""
    from maskfront.registry import publish as publishing
    from maskfront.tracking.server import version_link

    version, release = publishing.publish(
        folder,
        name,
        allow_unconfirmed=allow_unconfirmed,
        weights=weights,
        model=model,
        apply_prompt=apply_prompt,
    )
    _print(f"Published {version}", version, release, as_json)
    if not as_json:
        if link := version_link(version.name, version.number):
            typer.echo(link)
        command = ["maskfront", "serve", publishing.unhidden_name(version.name)]
        typer.echo(f"Serve it with: {shlex.join(command)}")


def rollback(
    name: Name,
    to: Annotated[
        int | None,
        typer.Option(
            min=1, max=10**9, help="The version to return to.", show_default="the one served before"
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Move a published name's aliases back to an earlier version. Running servers follow."""
    from maskfront.registry.publish import roll_back

    version, release = roll_back(name, to)
    _print(f"The aliases are on {version}", version, release, as_json)


def versions(name: Name, as_json: Json = False) -> None:
    """List the versions of a published name, newest first."""
    from maskfront.registry.client import Registry
    from maskfront.registry.names import checked_name

    registry = Registry()
    aliases = registry.aliases(checked_name(name))
    for version in registry.versions(name):
        own = sorted(alias for alias, aliased in aliases.items() if aliased == version)
        title = f"{version} ({', '.join(own)})" if own else str(version)
        _print(title, version, registry.release(version), as_json, aliases=own)


def _print(title: str, version: "Version", release: "Release", as_json: bool, **more: Any) -> None:
    from maskfront.cli.tables import duration

    if as_json:
        typer.echo(json.dumps({"version": version.number, **more, **release.model_dump(mode="json")}))
        return
    typer.echo(title)
    points = {point.trial: point for point in release.points}
    for role, trial in release.roles.items():
        point = points[trial]
        verdict = release.verdict_of(point)
        verdict = verdict if point.verdict == "confirmed" else f"UNCONFIRMED ({verdict})"
        verdict += ", exploratory" * release.is_exploratory
        latency = f"{duration(point.cost('latency')):>8}" + " under load" * bool(point.under_load)
        figures = f"quality {point.quality:.3f}  {latency}"
        typer.echo(f"  {role:<11}  trial {trial:<3}  {figures}  {verdict}  {point.label}")
    typer.echo(f"  {_prompt_note(release)}")


def _prompt_note(release: "Release") -> str:
    """Who makes the prompt, and what clients must send."""
    prompt = release.prompt
    if prompt is None:
        return "Prompts are passed on as they come. Send them as the task wrote them."
    present = {
        "system prompt": prompt.system,
        "shots": prompt.shots,
        "opening text": prompt.prefix,
        "template": prompt.template != "{prompt}",
        "prefill": prompt.prefill,
        "stop strings": prompt.stop,
    }
    parts = ", ".join(name for name, value in present.items() if value)
    if not parts:
        return "The task added nothing to a question, so send it as it is."
    if not release.apply_prompt:
        return (
            f"Clients must apply the scored {parts}. Other prompts are not marked confirmed. "
            "With --apply-prompt the server does it."
        )
    wanted = f"`inputs` with {', '.join(prompt.fields)}" if len(prompt.fields) > 1 else "just the question"
    return f"The server applies the scored {parts}. Send {wanted}."

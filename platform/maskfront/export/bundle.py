"""Turns a point of a sweep into an engine's launch script and config file, and writes them to a folder."""

import json
import math
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from maskfront import plugins
from maskfront.backbones.description import Description
from maskfront.errors import UserError, suggest
from maskfront.export.target import Launch, Served, Target, load_target
from maskfront.records.front import Point
from maskfront.registry.result import SweepResult, open_result
from maskfront.registry.weights import find_model
from maskfront.storage import locations
from maskfront.storage.atomic import write_atomically
from maskfront.storage.home import writable_folder

SCRIPT = "launch.sh"
_HEADER = "#!/bin/sh\n# Written by maskfront export.\n"
_HALF_PRECISIONS = ("bfloat16", "float16")


@dataclass(frozen=True)
class Export:
    name: str
    """The point, as `verify` takes it."""
    label: str
    verdict: str
    engine: str
    """With the version whose source the keys were read from."""
    folder: str
    files: list[str]
    command: list[str]
    config: dict[str, Any]
    request: dict[str, Any]
    """What each request has to carry."""
    verify: list[str]
    notes: list[str]


def export(
    name: str, to: str, out: str | None = None, *, model: str | None = None, allow_unconfirmed: bool = False
) -> Export:
    """Export the point that `name` names. `model` is where the sweep's model is, if it has moved."""
    if to not in plugins.names("targets"):
        raise UserError(f"--to: '{to}' is unknown. {suggest(to, plugins.names('targets'))}")
    if out and locations.is_uri(out):
        raise UserError(f"--out: {out} is not on this machine. Give a local folder, and copy that.")
    target, selected = load_target(to), open_result(name)
    result, point = selected.result, selected.point
    if point.verdict != "confirmed" and not allow_unconfirmed:
        raise UserError(
            f"{result.name_of(point)} is not confirmed: it is {point.verdict}. Choose another point, or add "
            "--allow-unconfirmed."
        )
    description = find_model(result.backbone, model)
    if objection := target.model_objection(description):
        raise UserError(f"{objection} `maskfront serve` can serve it as it is.")
    if objection := _objection(target, result, point, description):
        mend = _mend(target, to, result, point, description, {"--out": out, "--model": model})
        raise UserError(f"trial {point.trial}, {point.label}: {objection} {mend}")

    translation = target.translate(result.recipe(point).as_dict(), description.info)
    checkpoint, dtype = description.checkpoint, result.environment.dtype
    source = checkpoint.name if checkpoint.revision else str(checkpoint.folder.absolute())
    concurrency = result.spec["concurrency"] if point.under_load else None
    served = Served(source, checkpoint.revision, dtype if dtype in _HALF_PRECISIONS else None, concurrency)
    launch = target.launch(translation, served)
    folder = Path(out or re.sub(r"[^\w.+-]", "_", f"{result.name}-{to}")).expanduser().absolute()
    endpoint = f"http://127.0.0.1:{launch.port}/v1"
    done = Export(
        name=result.name_of(point),
        label=point.label,
        verdict=point.verdict,
        engine=str(target),
        folder=str(folder),
        files=[SCRIPT, *launch.files],
        command=launch.command,
        config=translation.config,
        request=translation.request,
        verify=["maskfront", "verify", result.name_of(point), "--endpoint", endpoint],
        notes=[*translation.notes, *_notes(target, result, point, description, served)],
    )
    _write(folder, {SCRIPT: _script(done, launch), **launch.files})
    return done


def _notes(
    target: Target, result: SweepResult, point: Point, model: Description, served: Served
) -> Iterator[str]:
    """What differs from the sweep, whatever the recipe."""
    if point.verdict != "confirmed":
        yield f"This recipe is not confirmed: it is {point.verdict}."
    if result.holdout and result.holdout.exploratory:
        yield "Its verdict is exploratory, since the held-out items were used before."
    if point.broken_constraints:
        yield f"It breaks the sweep's limit on {' and '.join(point.broken_constraints)}."
    if not result.was_chat(model):
        yield "It was scored without a chat template, so send prompts to /v1/completions."
    if result.apply_prompt:
        yield f"{target.title} does not add the scored prompt to a question, so clients must send it whole."
    if served.dtype is None:
        yield f"It was measured in {result.environment.dtype}, and {target.title} will choose its own dtype."
    if served.concurrency:
        yield f"For the load, it runs {served.concurrency} requests at once. Lower that if memory is short."
    yield f"The keys were read from the source of {target}. Its speed there has not been measured."


def _objection(target: Target, result: SweepResult, point: Point, model: Description) -> str | None:
    """The stored data is checked first, so that a user's rule is refused by name without being imported."""
    info = model.info
    return target.objection(point.recipe, info) or target.objection(result.recipe(point).as_dict(), info)


def _mend(
    target: Target,
    to: str,
    result: SweepResult,
    refused: Point,
    model: Description,
    options: Mapping[str, str | None],
) -> str:
    """Name the confirmed point that exports and is nearest in latency, and then in quality."""
    again = f"sweep with `target: {to}` to search only what exports"
    exportable = [
        point
        for point in result.points.values()
        if point.verdict == "confirmed" and not _objection(target, result, point, model)
    ]
    if not exportable:
        return f"No confirmed recipe of {result.source} exports, so {again}."

    def distance(point: Point) -> tuple[bool, float, float]:
        slowdown = abs(math.log(point.cost("latency") / refused.cost("latency")))
        return bool(point.broken_constraints), slowdown, abs(point.quality - refused.quality)

    nearest = min(exportable, key=distance)
    which = "the baseline, " * (nearest.trial == result.baseline.trial) + nearest.label
    ratio = nearest.cost("latency") / refused.cost("latency")
    broken = "".join(f", and breaks the constraint on {name}" for name in nearest.broken_constraints)
    given = [word for option, value in options.items() if value for word in (option, value)]
    command = shlex.join(["maskfront", "export", result.name_of(nearest), "--to", to, *given])
    return (
        f"The nearest confirmed recipe that it can run is trial {nearest.trial} ({which}), which has "
        f"{ratio:.2f} times the latency{broken}. Run `{command}`, or {again}."
    )


def _script(done: Export, launch: Launch) -> str:
    said = [
        f"{done.name}: {done.label}, for {done.engine}.",
        f"Send with each request: {json.dumps(done.request)}",
        f"Once the server is up: {shlex.join(done.verify)}",
        *done.notes,
    ]
    comments = "".join(f"# {line}\n" for text in said for line in text.splitlines())
    return f'{_HEADER}{comments}cd "$(dirname "$0")" || exit\nexec {shlex.join(launch.command)} "$@"\n'


def _write(folder: Path, files: dict[str, str]) -> None:
    """An earlier export is replaced, and a file of the user's own is not."""
    writable_folder(folder)
    script = folder / SCRIPT
    is_ours = script.is_file() and script.read_bytes().startswith(_HEADER.encode())
    for name in files:
        if (folder / name).is_dir() or ((folder / name).exists() and not is_ours):
            raise UserError(
                f"{folder / name} is there already. Move it, or choose another folder with --out."
            )
    for name, text in files.items():
        write_atomically(folder / name, text.encode())
    script.chmod(script.stat().st_mode | 0o111)

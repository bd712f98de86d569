"""Turns a finished sweep into a release: its points, their roles, and the files that go with them."""

import re
from dataclasses import dataclass
from pathlib import Path

from maskfront import plugins
from maskfront.backbones.description import Description
from maskfront.errors import UserError
from maskfront.fingerprints import fingerprint
from maskfront.fitting.store import file_named_by
from maskfront.methods import Method, Part, Recipe
from maskfront.records.folder import SweepFolder, finished_sweep
from maskfront.records.front import Front, Point
from maskfront.records.manifest import Manifest
from maskfront.records.release import Backbone, Release, part_file
from maskfront.serving.weights import find_model, tokenizer_hash
from maskfront.settings import Document

_EVIDENCE = ("front.json", "report.html", "trials.parquet", "sweep.json")
_LONGEST_EXAMPLE = 2000


@dataclass(frozen=True)
class Package:
    release: Release
    files: dict[str, Path]
    """By their paths within the release."""
    model: Description
    front: Front


def pack(path: Path | str, *, allow_unconfirmed: bool = False, model: str | None = None) -> Package:
    """`model` says where the sweep's backbone is now, if it has moved."""
    folder = finished_sweep(path)
    manifest, front, replay = folder.manifest(), folder.front(), folder.replay()
    assert manifest is not None
    assert front is not None
    points = [point for point in front.points if allow_unconfirmed or point.verdict == "confirmed"]
    if not points:
        raise UserError(
            f"no point of the sweep in {path} is confirmed, since it held out no items. Run it with "
            "`items.holdout`, or add --allow-unconfirmed to go on with points that are marked so."
        )
    identity = front.environment.model_identity
    source = str(manifest.spec.get("model", manifest.model)) if identity.startswith("sha256:") else identity
    description = find_model(Backbone(source=source, identity=identity), model)
    files = {name: folder.path / name for name in _EVIDENCE if (folder.path / name).is_file()}
    chat, eligible = front.environment.task.get("chat"), [p for p in points if not p.broken_constraints]
    methods = {method.name for point in points for method in recipe_of(point, manifest.sources).methods}
    release = Release(
        name=front.name,
        sweep=manifest.id,
        backbone=Backbone(
            source=description.checkpoint.source,
            identity=identity,
            tokenizer=tokenizer_hash(description.checkpoint),
        ),
        dtype=front.environment.dtype or "auto",
        chat=description.chats if chat is None else chat,
        seed=manifest.spec.get("seed", 0),
        sources={name: code for name, code in manifest.sources.items() if name in methods},
        roles={
            "recommended": front.recommended.trial,
            "fastest": min(eligible, key=lambda point: point.latency_s, default=front.recommended).trial,
            "best": max(eligible, key=merit, default=front.recommended).trial,
        },
        baseline=front.baseline.trial,
        points=[_with_own_parts(point, folder, manifest, description, files) for point in points],
        environment=front.environment,
        holdout=front.holdout,
        example=_example(replay.prompt) if replay else "",
    )
    return Package(release, files, description, front)


def merit(point: Point) -> tuple[float, float]:
    return point.quality, -point.latency_s


def recipe_of(point: Point, sources: dict[str, str]) -> Recipe:
    """Refused if a method of the user's own is missing here, or is no longer the code that was measured."""
    built = Document(point.recipe, f"the recipe of trial {point.trial}").parse_as(Recipe)
    for method in built.methods:
        measured = sources.get(method.name)
        if measured and measured != fingerprint(plugins.own_source(method.group, type(method)).hex()):
            raise UserError(
                f"the code of '{method.name}' has changed since trial {point.trial} was measured with it. "
                "Install the version that was swept, or sweep again."
            )
    return built


def _example(prompt: str) -> str:
    """The folder keeps a chat as `role: text` paragraphs. The example is the user's last turn."""
    plain, *turns = re.split(r"(?:^|\n\n)(system|user|assistant): ", prompt)
    text = dict(zip(turns[::2], turns[1::2], strict=True)).get("user", plain)
    return text if len(text) <= _LONGEST_EXAMPLE else ""


def _with_own_parts(
    point: Point, folder: SweepFolder, manifest: Manifest, model: Description, files: dict[str, Path]
) -> Point:
    """The point, naming its parts by their paths within the release, which are added to `files`."""

    def stored(method: Method | None, in_folder: str | None) -> str | None:
        if not (method and (kind := method.needs.part)):
            return None
        path = file_named_by(method) or (folder.path / in_folder if in_folder else folder.part_path(kind))
        digest = Part.load(path, kind, model.info).digest
        if manifest.sources.get(str(path), digest) != digest:
            raise UserError(
                f"{path} has changed since trial {point.trial} was measured with it. "
                "Restore it, or sweep again."
            )
        files[part_file(digest)] = path
        return part_file(digest)

    recipe = recipe_of(point, {})
    parts = {
        "rule": stored(recipe.rule, point.part),
        "steering": stored(recipe.steering, point.steering_part),
    }
    portable = point.recipe | {
        axis: {key: value for key, value in point.recipe[axis].items() if key != "part"}
        for axis, file in parts.items()
        if file
    }
    return point.model_copy(
        update={"recipe": portable, "part": parts["rule"], "steering_part": parts["steering"]}
    )

"""Turns a finished sweep into a release: its points, their roles, and the files that go with them."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from maskfront.backbones.description import Description
from maskfront.backbones.loading.checkpoint import ADAPTER_MARK
from maskfront.config.settings import Document
from maskfront.errors import UserError
from maskfront.fingerprints import fingerprint
from maskfront.fitting.store import file_named_by
from maskfront.methods import Method, Part, Recipe
from maskfront.methods.sources import code_hash, with_nested
from maskfront.records.folder import SweepFolder, finished_sweep
from maskfront.records.front import Front, Point
from maskfront.records.manifest import Manifest
from maskfront.registry.prompts import example_of, parse_prompt, scored_template
from maskfront.registry.release import FORMAT, Backbone, Release, Role, part_file
from maskfront.registry.weights import find_model, tokenizer_hash
from maskfront.tasks import PromptTemplate

_SWEEP_FILES = ("front.json", "report.html", "trials.parquet", "sweep.json")


@dataclass(frozen=True)
class Package:
    release: Release
    files: dict[str, Path]
    """By their paths within the release."""
    model: Description
    front: Front


def pack(
    path: Path | str, *, allow_unconfirmed: bool = False, model: str | None = None, apply_prompt: bool = False
) -> Package:
    """Build a release from a finished sweep. `model` is where its backbone is now, if it has moved."""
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
    description = find_model(measured_backbone(front, manifest), model)
    files = {name: folder.path / name for name in _SWEEP_FILES if (folder.path / name).is_file()}
    chat = front.environment.task.get("chat")
    recipes = [recipe_of(point, manifest.sources) for point in points]
    methods = {method.name for recipe in recipes for method in with_nested(recipe.methods)}
    chat = was_chat(folder, manifest, description) if chat is None else chat
    seed = manifest.spec.get("seed", 0)
    prompt = _prompt_of(folder, front, chat, seed, needed=apply_prompt)
    release = Release(
        format=FORMAT if apply_prompt else 1,
        name=front.name,
        sweep=manifest.id,
        backbone=Backbone(
            source=description.checkpoint.source,
            identity=identity,
            tokenizer=tokenizer_hash(description.checkpoint),
        ),
        dtype=front.environment.dtype or "auto",
        chat=chat,
        seed=seed,
        sources={name: code for name, code in manifest.sources.items() if name in methods},
        roles=roles_of(front, points),
        baseline=front.baseline.trial,
        points=[_with_packaged_parts(point, folder, manifest, description, files) for point in points],
        environment=front.environment,
        holdout=front.holdout,
        example=example_of(replay.prompt, prompt if apply_prompt else None) if replay else "",
        prompt=prompt,
        apply_prompt=apply_prompt,
    )
    return Package(release, files, description, front)


def measured_backbone(front: Front, manifest: Manifest) -> Backbone:
    identity = front.environment.model_identity
    is_hub_model = not identity.startswith("sha256:") and ADAPTER_MARK not in identity
    source = identity if is_hub_model else str(manifest.spec.get("model", manifest.model))
    return Backbone(source=source, identity=identity)


def roles_of(front: Front, points: list[Point]) -> dict[Role, int]:
    """The trial of each role. Where the sweep had a `load`, latency is that under it."""
    eligible = [point for point in points if not point.broken_constraints]
    fastest = min(
        eligible,
        key=lambda point: (point.replicas_if_not_held, point.cost("latency")),
        default=front.recommended,
    )
    return {
        "recommended": front.recommended.trial,
        "fastest": fastest.trial,
        "best": max(eligible, key=merit, default=front.recommended).trial,
    }


def merit(point: Point) -> tuple[float, float]:
    return point.quality, -point.cost("latency")


def recipe_of(point: Point, sources: dict[str, str]) -> Recipe:
    """Build a point's recipe. Fails if a user's method is missing, or has changed since it was measured."""
    built = Document(point.recipe, f"the recipe of trial {point.trial}").parse_as(Recipe)
    for method in with_nested(built.methods):
        measured = sources.get(method.name)
        code = code_hash(type(method)) if measured else None
        if measured and not (code and code.matches(measured)):
            raise UserError(
                f"the code of '{method.name}' has changed since trial {point.trial} was measured with it. "
                "Install the version that was swept, or sweep again."
            )
    return built


def was_chat(folder: SweepFolder, manifest: Manifest, model: Description) -> bool:
    """Whether a sweep that left it to the model applied the chat template, by the ids that it recorded.

    The model may have had another name then, and release 0.1.0 decided otherwise for some.
    """
    stored = folder.items().values()
    rows = [row for row in stored if row["split"] == "search"]
    prompts = [
        parse_prompt(row["prompt"]) for row in rows or [r for r in stored if r["split"] == "holdout"][:1]
    ]
    other = not model.chats
    with suppress(UserError):  # The other format may be impossible.
        ids = [model.encode(prompt, chat=other, prefill=prefill) for prompt, prefill in prompts]
        if fingerprint(ids, manifest.spec.get("seed", 0)) == manifest.search_fingerprint:
            return other
    return model.chats


def _prompt_of(
    folder: SweepFolder, front: Front, chat: bool, seed: int, *, needed: bool
) -> PromptTemplate | None:
    """The template that the sweep's prompts came from. It is `needed` if the server is to apply it."""
    task = front.environment.task
    stored = [row["prompt"] for row in folder.items().values() if row["split"] != "earlier"]
    try:
        template = scored_template(task, stored, chat=chat, seed=seed)
    except UserError as error:
        if needed:
            raise UserError(f"--apply-prompt needs the task as it was swept, but {error}") from error
        warnings.warn(f"the scored prompt is not stored with the recipes, since {error}", stacklevel=2)
        return None
    if needed and template is None:
        raise UserError(
            f"the task '{task['name']}' has no prompt template to apply. Leave --apply-prompt out, or give "
            "a task of your own the method `prompt_template`."
        )
    return template


def locate_part(
    folder: SweepFolder, manifest: Manifest, method: Method, in_folder: str | None
) -> tuple[Path, str | None]:
    """The file of a method's part, and the digest that the sweep measured, if that is on record."""
    kind = method.needs.part or ""
    if named := file_named_by(method):
        return named, manifest.sources.get(getattr(method, "part", ""))
    return folder.path / in_folder if in_folder else folder.part_path(kind), manifest.parts.get(kind)


def _with_packaged_parts(
    point: Point, folder: SweepFolder, manifest: Manifest, model: Description, files: dict[str, Path]
) -> Point:
    """Copy a point with its parts' paths made relative to the release, and add the parts to `files`."""

    def stored(method: Method | None, in_folder: str | None) -> str | None:
        kind = method.needs.part if method else None
        if not (method and kind):
            return None
        path, measured = locate_part(folder, manifest, method, in_folder)
        digest = Part.load(path, kind, replace(model.info, identity=manifest.model_identity)).digest
        if measured not in (None, digest):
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

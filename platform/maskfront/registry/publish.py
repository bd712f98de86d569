"""Publishes a sweep as a new version, and rolls the aliases back."""

import warnings
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from maskfront.backbones.loading.checkpoint import locate
from maskfront.errors import UserError
from maskfront.records.folder import open_folder
from maskfront.registry import held_out
from maskfront.registry.client import Registry, Version
from maskfront.registry.names import NotPublished, checked_name, is_sweep_folder
from maskfront.registry.packaging import Package, pack
from maskfront.registry.release import Release
from maskfront.registry.weights import hub_checksums
from maskfront.tracking.pages import as_description


def publish(
    folder: Path | str,
    name: str | None = None,
    *,
    allow_unconfirmed: bool = False,
    weights: bool = True,
    model: str | None = None,
    apply_prompt: bool = False,
) -> tuple[Version, Release]:
    """Register a sweep's front as a new version, and move the aliases to it."""
    if name is not None:
        checked_name(name)
    package = pack(folder, allow_unconfirmed=allow_unconfirmed, model=model, apply_prompt=apply_prompt)
    release, registry = package.release, Registry()
    release.name = name or checked_name(release.name)
    with suppress(UserError):  # Offline, without the weights. `serve --model` then has to ask the hub.
        release.backbone.checksums = hub_checksums(release.backbone.identity)
    if weights and Path(release.backbone.source).is_absolute():
        checkpoint = locate(release.backbone.source).files()
        release.backbone.weights = registry.add_weights(release.backbone.identity, checkpoint)
    with TemporaryDirectory() as scratch:
        files = package.files | _with_held_out(package, folder, Path(scratch))
        version = registry.add(release, files, as_description(package.front.advice))
    before = registry.version(version.name, version.replaced) if version.replaced else None
    registry.promote(version)

    left_out = len(package.front.points) - len(release.points)
    if left_out:
        _warn(
            f"{left_out} of the front's points are not confirmed, and are left out; see --allow-unconfirmed."
        )
    if release.is_exploratory:
        _warn("the verdicts are exploratory, since the held-out items were used before. They are marked so.")
    if release.sources:
        _warn(f"code is not published: install {', '.join(release.sources)} wherever this is to be served.")
    if not registry.uri.startswith("sqlite:") and registry.has_local_artifacts(version):
        _warn("the release's files are on this disk. Publish through an MLflow server to share them.")
    if (name_here := unhidden_name(version.name)) != version.name:
        _warn(f"here '{version.name}' means the sweep folder of that name. For the version, say {name_here}.")
    _warn_of_changes(before, version)
    return version, release


def unhidden_name(name: str) -> str:
    """A published name as commands need it in the working folder, where a sweep's folder comes first."""
    return f"{name}@recommended" if is_sweep_folder(name) else name


def _with_held_out(package: Package, path: Path | str, scratch: Path) -> dict[str, Path]:
    """Write the points' held-out outputs, if there are any, and name their file in the release."""
    folder, manifest = open_folder(path)
    trials = (point.trial for point in package.release.points)
    outputs = held_out.held_out_of(folder, trials, manifest.spec.get("repeats", 1))
    if not outputs:
        return {}
    package.release.held_out = name = held_out.FILE_NAME
    held_out.write_held_out(outputs, scratch / name)
    return {name: scratch / name}


def roll_back(name: str, to: int | None = None) -> tuple[Version, Release]:
    """Move the aliases to a version, by default the one that they were on before the current one."""
    registry = Registry()
    current = registry.aliases(checked_name(name)).get("recommended")
    version = registry.version(name, to) if to else _served_before(registry, name, current)
    release = registry.release(version)
    # A plain rollback leaves the `replaced` tags alone, so the next one goes further back.
    registry.promote(version, current if to else None)
    _warn_of_changes(current, version)
    return version, release


def _served_before(registry: Registry, name: str, current: Version | None) -> Version:
    mend = "Choose a version with --to."
    if current and registry.was_moved_elsewhere(name):
        raise UserError(
            f"`recommended` was moved to {current} in MLflow, which does not record where it was. {mend}"
        )
    if current is None or current.replaced is None:
        raise UserError(
            f"no version of '{name}' is known to have been served before {current or 'now'}. {mend}"
        )
    try:
        return registry.version(name, current.replaced)
    except NotPublished:
        raise UserError(f"{name}@{current.replaced}, which came before {current}, is gone. {mend}") from None


def _warn_of_changes(before: Version | None, now: Version) -> None:
    if before and before.applies_prompt != now.applies_prompt:
        wanted = "the question alone" if now.applies_prompt else "the whole prompt"
        _warn(f"{now} takes {wanted}, unlike {before}. Clients that follow an alias must change with it.")
    if before and before.backbone != now.backbone:
        _warn(f"{now} is of other weights than {before}, so running servers will not take it. Restart them.")


def _warn(text: str) -> None:
    warnings.warn(text, stacklevel=3)

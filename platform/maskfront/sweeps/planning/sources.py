"""Hashes the user's code that a sweep runs: every method that it may reach, and its scorer."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress

from maskfront import plugins, user_code
from maskfront.errors import UserError
from maskfront.fingerprints import fingerprint
from maskfront.methods import Chosen, Method, Methods, Recipe
from maskfront.methods.method import method_class
from maskfront.methods.parameters import declaration
from maskfront.methods.sources import CodeHash, code_hash, with_nested
from maskfront.records.folder import SweepFolder
from maskfront.search.distributions import NONE, Entries
from maskfront.search.space import Space
from maskfront.tasks import Task

_CORRECTIONS = "scorer corrections"
"""The key in a manifest's `sources` that counts the corrections which its scores have had."""


def method_hashes(recipes: Iterable[Recipe], space: Space | None) -> dict[str, CodeHash]:
    """By name, the user's methods that these recipes hold or that the space can draw, nested ones too."""
    kinds = {type(method) for recipe in recipes for method in with_nested(recipe.methods)}
    if space:
        for entries in space.entries.values():
            kinds.update(_drawable(entries, space.baseline.context, frozenset()))
    hashes = {plugins.name_of(kind.group, kind): code_hash(kind) for kind in kinds}
    return {name: one for name, one in sorted(hashes.items()) if one}


def _drawable(entries: Entries, context: Chosen, outer: frozenset[str]) -> Iterator[type[Method]]:
    for name, given in entries.by_name.items():
        if name == NONE and entries.group != "rules":
            continue
        kind = method_class(entries.group, name)
        defaults = kind.model_construct()
        yield from map(type, with_nested([defaults]))
        for key, field in kind.model_fields.items():
            domain: object = given.get(key)
            with suppress(KeyError):  # It depends on a parameter that has no default.
                domain = domain or declaration(field).domain({**context, **dict(defaults)})
            if isinstance(domain, Methods):
                domain = Entries("rules", {one: {} for one in domain.names if one not in outer})
            if isinstance(domain, Entries):
                yield from _drawable(domain, context, outer | {name})


def scorer_hash(task: Task, folder: SweepFolder) -> tuple[str, dict[str, str]]:
    """The fingerprint that the folder's scores carry, and what its manifest's `sources` must keep for it.

    A finished folder keeps its fingerprint, and so its verdicts, until its scorer is edited or corrected.
    """
    count = len(task.scorer_corrections)
    if not count:
        return _source_hash(task, task.scorer_source(), folder)
    value, kept = _source_hash(task, f"{count} corrections\n".encode() + task.scorer_source(), folder)
    return value, kept | {_CORRECTIONS: str(count)}


def correction_notes(task: Task, folder: SweepFolder) -> list[str]:
    """A warning if the folder's outputs were scored before a correction. Call it before the run records."""
    manifest = folder.manifest()
    if manifest is None or manifest.task != task.name:
        return []
    missed = task.scorer_corrections[int(manifest.sources.get(_CORRECTIONS, 0)) :]
    if not (missed and folder.count_chunks()):
        return []
    note = f"The scorer of {task.name} has been corrected, so the stored outputs are scored again."
    reuse = "That is a second look at the held-out items. For fresh ones, set items.holdout_offset."
    return [" ".join([note, *missed, *([reuse] if manifest.looks else [])])]


def _source_hash(task: Task, source: bytes, folder: SweepFolder) -> tuple[str, dict[str, str]]:
    settings, finished = task.as_dict(), None
    with suppress(UserError):  # A damaged front is refused where it is needed.
        finished = folder.front()
    if finished and not source and finished.environment.task == settings:
        return finished.environment.scorer_fingerprint, {}  # That release hashed its own scorers' code too.
    value = fingerprint(settings, source.hex())
    file_only = fingerprint(settings, user_code.without_imports(source).hex())
    if value == file_only:
        return value, {}
    # It left out a scorer's imports. Its fingerprint stands for those that the first later run finds.
    key, manifest = f"scorer {file_only}", folder.manifest()
    if (
        finished
        and manifest
        and finished.environment.scorer_fingerprint == file_only
        and key not in manifest.sources
    ):
        warn_of_unrecorded_imports(folder, "its scorer")
    stands_for = manifest.sources.get(key, value) if manifest else file_only
    return file_only if stands_for == value else value, {key: stands_for}


def warn_of_unrecorded_imports(folder: SweepFolder, importer: str) -> None:
    warnings.warn(
        f"{folder.location} has no record of the modules that {importer} imports, so they are taken to be "
        "unchanged. If you have edited one, choose another folder with --out.",
        stacklevel=2,
    )

"""Finds the recipe for a request, in a sweep's folder or in the versions of a name and its aliases."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from maskfront.errors import UserError
from maskfront.registry.client import Registry, Version
from maskfront.registry.loaded_release import LoadedRelease, ServedRecipe
from maskfront.registry.names import NotPublished, Reference, is_sweep_folder, parse_reference
from maskfront.registry.packaging import pack
from maskfront.registry.release import ROLES
from maskfront.registry.weights import find_model, tokenizer_hash
from maskfront.serving.options import Options

_VERSIONS_KEPT = 4
"""Beside those that an alias is on, and the one that the server was started with by its number."""


class Catalog:
    """The releases being served. Making one reads files and the registry; then use it on one event loop."""

    def __init__(self, options: Options) -> None:
        self._registry: Registry | None = None
        self._dtype_is_given = options.dtype not in (None, "auto")
        self._pinned, self._opening = OrderedDict[int, LoadedRelease](), asyncio.Lock()
        self.problem: str | None = None
        """Why what is served is not what the aliases name, if it is not."""
        if is_sweep_folder(options.name):
            package = pack(
                options.name,
                allow_unconfirmed=options.allow_unconfirmed,
                model=options.model,
                apply_prompt=options.apply_prompt,
            )
            self.first, self._default = LoadedRelease.of_package(package), Reference(package.release.name)
            self.aliases: dict[str, LoadedRelease] = dict.fromkeys(ROLES, self.first)
        else:
            self._default = parse_reference(options.name) or Reference(options.name)
            self._registry = registry = Registry()
            which = self._default.which
            version = registry.find(self._default.name, which)
            if options.apply_prompt and not version.applies_prompt:
                raise UserError(
                    f"{version} was published without --apply-prompt. Publish it again with that."
                )
            model = find_model(registry.release(version).backbone, options.model)
            self.first = LoadedRelease.of_version(registry, version, model)
            self.aliases = {which: self.first} if isinstance(which, str) else {}
            self._pinned[version.number] = self.first
        self.first.find(self._default)
        self._tokenizer = tokenizer_hash(self.first.model.checkpoint)  # Its files may change later.
        self.name = self._default.name
        self.dtype = str(options.dtype) if self._dtype_is_given else self.first.release.dtype

    async def find(self, model: str) -> tuple[LoadedRelease, ServedRecipe]:
        """Look up the `model` of a request."""
        reference = parse_reference(model)
        if reference is None or reference.name != self.name:
            raise NotPublished(f"the model {model[:200]!r} is not served here. Ask for '{self.name}'.")
        if reference.version is None:
            point = self._default.point if reference.point is None else reference.point
            reference = replace(self._default, point=point)
        which = reference.which
        if isinstance(which, int):
            loaded = await self._numbered(which)
        elif which in self.aliases:
            loaded = self.aliases[which]
        else:
            raise NotPublished(
                f"'{self.name}' has no alias '{which}'. It has: {', '.join(sorted(self.aliases))}."
            )
        return loaded, loaded.find(reference)

    async def refresh(self, notify: Callable[[str], None]) -> None:
        """Follow the aliases. One stays where it was if its new version cannot be read or served."""
        if self._registry is None:
            return
        problem = None
        try:
            wanted = await asyncio.to_thread(self._registry.aliases, self.name)
            problem = await self._forget_deleted(set(wanted.values()))
        except UserError as error:
            problem = f"the aliases stay where they are: {error}"
        else:
            kept = (*ROLES, self._default.version)
            aliases = {name: one for name, one in self.aliases.items() if name in wanted or name in kept}
            if gone := sorted(aliases.keys() - wanted.keys()):
                problem = (
                    f"the registry has lost the aliases {', '.join(gone)}, as when a version is deleted. "
                    f"{aliases[gone[0]]} is still served. Publish, or run `maskfront rollback` with --to."
                )
            known = {loaded.version: loaded for loaded in (*self._pinned.values(), *self.aliases.values())}
            for alias, version in wanted.items():
                try:
                    aliases[alias] = known[version] = known.get(version) or await self._open(version)
                except UserError as error:
                    problem = f"{version} is not served: {error}"
            moved = [name for name, loaded in aliases.items() if self.aliases.get(name, loaded) is not loaded]
            self.aliases = aliases
            for alias in moved:
                notify(f"{self.name}@{alias} is now {aliases[alias]}")
        if problem and problem != self.problem:
            notify(f"warning: {problem}")
        self.problem = problem

    async def _forget_deleted(self, existing: set[Version]) -> str | None:
        """Drop deleted versions that were asked for by number. The server's own stays, and is the problem."""
        assert self._registry is not None
        problem = None
        for number, loaded in list(self._pinned.items()):
            with suppress(NotPublished):
                if loaded.version in existing or loaded.version == await asyncio.to_thread(
                    self._registry.version, self.name, number
                ):
                    continue
            if number == self._default.version:
                problem = f"{loaded} has been deleted from the registry. It is served until the server stops."
            else:
                self._pinned.pop(number, None)
        return problem

    async def _numbered(self, number: int) -> LoadedRelease:
        for loaded in self.aliases.values():
            if loaded.version and loaded.version.number == number:
                return loaded
        if self._registry is None:
            raise NotPublished(f"'{self.name}' is served from a sweep's folder, which has no versions.")
        if number not in self._pinned:
            async with self._opening:
                if number not in self._pinned:
                    version = await asyncio.to_thread(self._registry.version, self.name, number)
                    self._pinned[number] = await self._open(version)
        self._pinned.move_to_end(number)
        others = [one for one in self._pinned if one != self._default.version]
        for oldest in others[:-_VERSIONS_KEPT]:
            del self._pinned[oldest]
        return self._pinned[number]

    async def _open(self, version: Version) -> LoadedRelease:
        return await asyncio.to_thread(self._read, version)

    def _read(self, version: Version) -> LoadedRelease:
        assert self._registry is not None
        release, restart = self._registry.release(version), "Restart the server to load it."
        if release.backbone.identity != self.first.release.backbone.identity:
            raise UserError(f"it was measured on other weights, {release.backbone.identity}. {restart}")
        if release.backbone.tokenizer not in (None, self._tokenizer):
            raise UserError(f"it was measured with another tokenizer or chat template. {restart}")
        if release.dtype != self.dtype and not self._dtype_is_given:
            raise UserError(
                f"it was measured in {release.dtype}, and the model is in {self.dtype}. {restart}"
            )
        return LoadedRelease.of_version(self._registry, version, self.first.model)

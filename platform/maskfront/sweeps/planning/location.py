"""Chooses a sweep's folder."""

import contextlib
import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from maskfront.errors import UserError
from maskfront.fingerprints import fingerprint
from maskfront.fitting.store import known_parts
from maskfront.records.folder import SweepFolder
from maskfront.records.manifest import Manifest
from maskfront.storage import locations
from maskfront.storage.home import home
from maskfront.tracking.client import check_store_lasts

if TYPE_CHECKING:
    from maskfront.sweeps.planning.plan import Plan


def default_folder(plan: "Plan") -> SweepFolder:
    """A folder that is named after what it holds, so that the same command finds it again."""

    def named(compared: object) -> SweepFolder:
        what = fingerprint(plan.model.info.identity, plan.search_fingerprint, plan.spec.dtype, compared)
        return SweepFolder(home() / "sweeps" / f"{plan.spec.name}-{what[:8]}")

    if plan.space:
        return named(None)
    codes, files = plan.method_hashes, plan.part_hashes
    parts = [part.digest for kind in plan.parts_to_fit for part in known_parts(kind, plan.model)]
    folder = named(({name: code.value for name, code in codes.items()} | files, parts))
    # Release 0.1.0 left imports and nested rules out of the name.
    outer = {method.name for recipe in (plan.baseline, *plan.first) for method in recipe.methods}
    released = named(({name: codes[name].file_only for name in outer & codes.keys()} | files, parts))
    stored = None if folder.manifest() else released.manifest()
    return released if stored and not plan.changed_sources(stored) else folder


def default_folders(name: str) -> list[tuple[Manifest | None, SweepFolder]]:
    """The readable default folders of a spec's name, with their manifests, the latest first."""
    found = []
    for path in sorted((home() / "sweeps").glob(f"{name}-*"), key=os.path.getmtime, reverse=True):
        with contextlib.suppress(UserError):
            found.append((SweepFolder(path).manifest(), SweepFolder(path)))
    return found


def checked_location(out: Path | str | None) -> Path | str | None:
    """Resolve `out`. Refuse a place that goes with the job, and warn if the default goes with the node."""
    location = locations.parse(out) if out else None
    if not isinstance(location, str):
        locations.refuse_if_it_vanishes(location or home() / "sweeps")
    if location is None and locations.in_a_job() and not os.environ.get("MASKFRONT_HOME"):
        warnings.warn(
            f"the results go under {home()}, and will last only as long as this node. To keep them, "
            f"give --out {locations.LASTING}.",
            stacklevel=2,
        )
    check_store_lasts()
    return location

"""The study folder: `study.json`, a report, and an ordinary sweep folder for each cell."""

import json
from contextlib import AbstractContextManager
from pathlib import Path

from maskfront.errors import UserError
from maskfront.records.folder import SweepFolder
from maskfront.records.front import FORMAT
from maskfront.records.storage import STUDY_MANIFEST, open_storage
from maskfront.storage import locations
from maskfront.studies.result import Cell, StudyResult


class StudyFolder:
    def __init__(self, path: Path | str) -> None:
        self._storage = open_storage(locations.parse(path), STUDY_MANIFEST)
        self.location, self.path = self._storage.location, self._storage.path
        self.manifest, self.report = self.path / STUDY_MANIFEST, self.path / "report.html"

    def exists(self) -> bool:
        return self.manifest.is_file()

    def locked(self) -> AbstractContextManager[None]:
        return self._storage.locked()

    def stored(self) -> StudyResult | None:
        """`study.json` as it was written, without the cells' fronts."""
        if not self.exists():
            return None
        shown = f"{self.location}/{STUDY_MANIFEST}"
        try:
            data = json.loads(self.manifest.read_bytes())
            if data["format"] > FORMAT:
                raise UserError(
                    f"{shown} has format {data['format']}, from a later maskfront. Upgrade to open it."
                )
            return StudyResult.model_validate({**data, "folder": self.location})
        except (ValueError, KeyError, TypeError) as error:
            raise DamagedStudy(
                f"{shown} is damaged, or is not maskfront's. Run the study's command again, which repairs it."
            ) from error

    def read(self) -> StudyResult:
        """The study as it stands now, with the front of each finished cell."""
        result = self.stored()
        if result is None:
            raise UserError(f"{self.location} is not a study's folder: it has no {STUDY_MANIFEST}.")
        if result.state == "running" and not self._storage.is_locked():
            result.state = "stopped"
        for cell in result.cells:
            if cell.state == "finished":
                _read_front(cell, SweepFolder(result.location_of(cell.folder)))
            elif cell.state == "running" and result.state != "running":
                cell.state = "stopped"
        return result

    def write(self, result: StudyResult) -> None:
        text = result.model_dump_json(indent=2, exclude={"folder": True, "cells": {"__all__": {"front"}}})
        self._storage.write(self.manifest, f"{text}\n".encode())

    def write_report(self, page: bytes) -> None:
        self._storage.write(self.report, page)


class DamagedStudy(UserError):
    """`study.json` cannot be read. The cells' folders hold all that it takes to write it again."""


def _read_front(cell: Cell, folder: SweepFolder) -> None:
    """A cell's folder may since have been deleted, or reopened by itself."""
    manifest = folder.manifest()
    cell.front = folder.front() if manifest and manifest.concluded else None
    cell.state = "finished" if cell.front else "stopped"

"""The sweep folder. Every write is atomic, so it holds a resumable sweep whenever the writer dies."""

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
import pydantic

from maskfront.errors import UserError
from maskfront.methods import Part
from maskfront.records.front import FORMAT, Front, Replay
from maskfront.records.manifest import Manifest
from maskfront.records.rows import Output, Split, Trial, trials_table
from maskfront.records.storage import MANIFEST, STUDY_MANIFEST, open_storage
from maskfront.storage import locations

M = TypeVar("M", bound=pydantic.BaseModel)
_FORMAT_KEY = b"maskfront.format"
_REPAIR = "Run the sweep's command again, which repairs it"


class DamagedFile(UserError):
    def __init__(self, message: str, path: Path) -> None:
        super().__init__(message)
        self.path = path


class SweepFolder:
    """Several threads may write to it at once, each to files of its own.

    A reader that takes a list `damaged` adds unreadable files to it and passes over them, instead of raising.
    """

    def __init__(self, path: Path | str) -> None:
        self._storage = open_storage(path)
        self.location = self._storage.location
        """The path or URI, as users know it."""
        self.path = self._storage.path
        """Where its files can be read on this machine. For a URI, a copy that goes when this process ends."""
        self.report = self.path / "report.html"
        self.study, self.log = self.path / "study.log", self.path / "sweep.log"
        self._chunks: dict[tuple[str, int], list[Path]] | None = None
        self._indexing = threading.Lock()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the folder's only writer."""
        with self._storage.locked():
            self._chunks = None
            yield

    def is_locked(self) -> bool:
        return self._storage.is_locked()

    def manifest(self) -> Manifest | None:
        return self._read_json(MANIFEST, Manifest)

    def front(self) -> Front | None:
        front = self._read_json("front.json", Front)
        return front and front.model_copy(update={"folder": self.location})

    def replay(self) -> Replay | None:
        return self._read_json("replay.json", Replay)

    def trials(self, damaged: list[Path] | None = None) -> list[Trial]:
        # The journal first: if it is folded away meanwhile, the table has what it held.
        trials: dict[int, Trial] = {}
        for path in self._storage.folder("journal").glob("[!.]*.json"):
            with _noting(damaged), suppress(FileNotFoundError), self._reading(path):
                entry = json.loads(path.read_bytes())
                self._check_format(path, entry["format"])
                trial = Trial.from_row(entry["row"])
                trials[trial.trial] = trial
        table = self.path / "trials.parquet"
        with _noting(damaged):
            if not table.is_file() and (manifest := self.manifest()) and manifest.concluded:
                raise DamagedFile(f"{self.shown(table)} is missing. {_REPAIR}.", table)
            for row in self._read_rows(table):
                trials.setdefault(row["trial"], Trial.from_row(dict(row)))
        return [trials[number] for number in sorted(trials)]

    def has_results(self, damaged: list[Path]) -> bool:
        """Whether it has the files that a finished sweep leaves."""
        found = []
        for read in (self.front, self.replay, self.items):
            with _noting(damaged):
                found.append(read())
        return len(found) == 3 and all(found) and (self.path / "trials.parquet").is_file()

    def check_complete(self) -> None:
        """Refuse a finished sweep that has lost files, of which a report would silently show less."""
        manifest = self.manifest()
        if manifest is None or manifest.chunks is None:  # Release 0.1.0 did not count its files.
            return
        for name in ("items.parquet", "replay.json"):
            if not (self.path / name).is_file():
                raise UserError(f"{self.shown(self.path / name)} is missing. {_REPAIR}.")
        if (lost := manifest.chunks - self.count_chunks()) > 0:
            raise UserError(f"{self.location}/outputs lacks {lost} of its files. {_REPAIR}.")

    def items(self) -> dict[str, dict[str, Any]]:
        """By id: `split`, `prompt` as text and `reference` as JSON."""
        return {row["item"]: row for row in self._read_rows(self.path / "items.parquet")}

    def chunks(self, trial: int, split: Split) -> dict[Path, list[Output]]:
        paths = self._chunk_paths(trial, split)
        return {path: [Output.from_row(row) for row in self._read_rows(path)] for path in paths}

    def outputs(self, trial: int, split: Split) -> list[Output]:
        return [output for chunk in self.chunks(trial, split).values() for output in chunk]

    def count_chunks(self) -> int:
        return sum(map(len, self._chunk_index().values()))

    def chunk_recipes(self, damaged: list[Path]) -> dict[Path, tuple[int, str | None]]:
        """For each output file, its trial's number and the recipe that it names, if any."""
        found = {}
        for (_, number), paths in self._chunk_index().items():
            for path in paths:
                with _noting(damaged):
                    table = self._read_table(path)
                    found[path] = (
                        number,
                        table["recipe"][0].as_py() if "recipe" in table.schema.names else None,
                    )
        return found

    def decoded_recipes(self) -> list[str]:
        """The recipes that have outputs, even if their trials were lost."""
        listed = {trial.trial: trial.recipe for trial in self.trials([])}
        return list({recipe or listed.get(number, "") for number, recipe in self.chunk_recipes([]).values()})

    def part_path(self, kind: str) -> Path:
        return self.path / "parts" / f"{kind}.safetensors"

    def write_part(self, part: Part) -> None:
        path = self.part_path(part.kind)
        path.parent.mkdir(exist_ok=True)
        part.save(path)
        self._storage.upload(path)

    def upload(self, path: Path) -> None:
        """Store a file, or a folder of files, that was written in place."""
        for file in (path, *path.rglob("*")):
            if file.is_file():
                self._storage.upload(file)

    def remove(self, path: Path) -> None:
        self._storage.remove(path)
        self._chunks = None

    def write_report(self, page: bytes) -> None:
        self._storage.write(self.report, page)

    def write_manifest(self, manifest: Manifest) -> None:
        self._write_json(MANIFEST, manifest)

    def write_front(self, front: Front) -> None:
        self._write_json("front.json", front)

    def write_replay(self, replay: Replay) -> None:
        self._write_json("replay.json", replay)

    def write_trial(self, trial: Trial) -> None:
        """Record one new or changed trial in the journal, at a cost that does not depend on the others."""
        entry = json.dumps({"format": FORMAT, "row": trial.as_row()})
        self._storage.write(self.path / "journal" / f"{trial.trial:05}.json", entry.encode())

    def write_trials(self, trials: list[Trial]) -> None:
        """Record all the trials as one table, which takes the journal's place."""
        self._write_table(self.path / "trials.parquet", trials_table(trials))
        self._storage.remove_folder("journal")

    def write_items(self, rows: Sequence[dict[str, Any]]) -> None:
        """Items of earlier runs stay, since their outputs do, but no longer count as held out."""
        known = {item: {**row, "split": "earlier"} for item, row in self.items().items()} | {
            row["item"]: row for row in rows
        }
        self._write_table(self.path / "items.parquet", pa.Table.from_pylist(list(known.values())))

    def write_chunk(self, outputs: Sequence[Output], replacing: Path | None = None) -> None:
        """Store outputs of one trial and split."""
        trial, split = outputs[0].trial, outputs[0].split
        paths = self._chunk_paths(trial, split)
        path = (
            replacing
            or self.path / "outputs" / f"{split}-{trial:05}-{outputs[0].item}-{outputs[0].repeat}.parquet"
        )
        self._write_table(path, pa.Table.from_pylist([output.as_row() for output in outputs]))
        if path not in paths:
            paths.append(path)

    def _chunk_paths(self, trial: int, split: Split) -> list[Path]:
        return self._chunk_index().setdefault((split, trial), [])

    def _chunk_index(self) -> dict[tuple[str, int], list[Path]]:
        with self._indexing:
            if self._chunks is None:
                self._chunks = {}
                for path in sorted(self._storage.folder("outputs").glob("[!.]*-*-*.parquet")):
                    split, number, _ = path.name.split("-", 2)
                    if number.isdigit():
                        self._chunks.setdefault((split, int(number)), []).append(path)
            return self._chunks

    def _write_json(self, name: str, record: pydantic.BaseModel) -> None:
        self._storage.write(self.path / name, (record.model_dump_json(indent=2) + "\n").encode())

    def _read_json(self, name: str, kind: type[M]) -> M | None:
        path = self.path / name
        if not path.is_file():
            return None
        with self._reading(path):
            data = json.loads(path.read_bytes())
            self._check_format(path, data["format"])
            return kind.model_validate(data)

    def _write_table(self, path: Path, table: pa.Table) -> None:
        buffer = pa.BufferOutputStream()
        pq.write_table(table.replace_schema_metadata({_FORMAT_KEY: str(FORMAT)}), buffer)
        self._storage.write(path, buffer.getvalue().to_pybytes())

    def _read_rows(self, path: Path) -> list[dict[str, Any]]:
        return self._read_table(path).to_pylist() if path.is_file() else []

    def _read_table(self, path: Path) -> pa.Table:
        data = path.read_bytes()  # A file that cannot be read now is not damaged, and must not be deleted.
        with self._reading(path, OSError):
            table = pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)
            self._check_format(path, int(table.schema.metadata[_FORMAT_KEY]))
        return table

    @contextmanager
    def _reading(self, path: Path, *also: type[Exception]) -> Iterator[None]:
        signs: tuple[type[Exception], ...] = (ValueError, KeyError, TypeError, *also)
        try:
            yield
        except signs as error:
            mend = "Restore it, or start a new folder with --out" if path.name == MANIFEST else _REPAIR
            raise DamagedFile(
                f"{self.shown(path)} is damaged, or is not maskfront's. {mend}.", path
            ) from error

    def _check_format(self, path: Path, version: int) -> None:
        if version > FORMAT:
            raise UserError(
                f"{self.shown(path)} has format {version}, from a later maskfront. Upgrade to open it."
            )

    def shown(self, path: Path) -> str:
        """A path within the folder, as users know it."""
        return f"{self.location}/{path.relative_to(self.path).as_posix()}"


@contextmanager
def _noting(damaged: list[Path] | None) -> Iterator[None]:
    try:
        yield
    except DamagedFile as error:
        if damaged is None:
            raise
        damaged.append(error.path)


def open_folder(path: Path | str) -> tuple[SweepFolder, Manifest]:
    """Open the folder or URI of a sweep that has begun."""
    folder = SweepFolder(locations.parse(path))
    manifest = folder.manifest()
    if manifest is None and (folder.path / STUDY_MANIFEST).is_file():
        raise UserError(
            f"{path} is a study of several sweeps. Give the folder of one; `maskfront status` lists them."
        )
    if manifest is None:
        raise UserError(
            f"{path} is not a sweep folder: it has no sweep.json. Give the folder that a sweep printed."
        )
    return folder, manifest


def finished_sweep(path: Path | str) -> SweepFolder:
    """Open a sweep whose latest run has finished. An earlier run's front may be obsolete."""
    folder, manifest = open_folder(path)
    if manifest.concluded and folder.front():
        return folder
    if folder.is_locked():
        raise UserError(
            f"the sweep in {path} has not finished: it is still running. Wait for it; "
            "`maskfront status` shows how far it is."
        )
    raise UserError(f"the sweep in {path} has not finished. Run its command again to resume it.")

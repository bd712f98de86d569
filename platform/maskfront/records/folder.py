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
from maskfront.records.storage import MANIFEST, Disk, ObjectStore
from maskfront.storage import locations

M = TypeVar("M", bound=pydantic.BaseModel)
_FORMAT_KEY = b"maskfront.format"


class SweepFolder:
    """Several threads may write to it at once, each to files of its own."""

    def __init__(self, path: Path | str) -> None:
        where = locations.parse(path) if locations.is_uri(path) else Path(path)
        self._storage = Disk(where) if isinstance(where, Path) else ObjectStore(where)
        self.location = self._storage.location
        """The path or URI, as users know it."""
        self.path = self._storage.path
        """Where its files can be read on this machine. For a URI, a copy that goes when this process ends."""
        self.report = self.path / "report.html"
        self._chunks: dict[tuple[str, int], list[Path]] | None = None
        self._indexing = threading.Lock()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the folder's only writer."""
        with self._storage.locked():
            self._chunks = None
            yield

    def manifest(self) -> Manifest | None:
        return self._read_json(MANIFEST, Manifest)

    def front(self) -> Front | None:
        front = self._read_json("front.json", Front)
        return front and front.model_copy(update={"folder": self.location})

    def replay(self) -> Replay | None:
        return self._read_json("replay.json", Replay)

    def trials(self) -> list[Trial]:
        # The journal first: if it is folded away meanwhile, the table has what it held.
        journal = [self._read_entry(path) for path in self._storage.folder("journal").glob("[!.]*.json")]
        table = [Trial.from_row(row) for row in self._read_rows(self.path / "trials.parquet")]
        trials = {trial.trial: trial for trial in (*table, *journal) if trial}
        return [trials[number] for number in sorted(trials)]

    def items(self) -> dict[str, dict[str, Any]]:
        """By id: `split`, `prompt` as text and `reference` as JSON."""
        return {row["item"]: row for row in self._read_rows(self.path / "items.parquet")}

    def chunks(self, trial: int, split: Split) -> dict[Path, list[Output]]:
        paths = self._chunk_paths(trial, split)
        return {path: [Output.from_row(row) for row in self._read_rows(path)] for path in paths}

    def outputs(self, trial: int, split: Split) -> list[Output]:
        return [output for chunk in self.chunks(trial, split).values() for output in chunk]

    def decoded_recipes(self) -> list[str]:
        outputs = self._storage.folder("outputs")
        return [one.recipe for one in self.trials() if any(outputs.glob(f"*-{one.trial:05}-*.parquet"))]

    def part_path(self, kind: str) -> Path:
        return self.path / "parts" / f"{kind}.safetensors"

    def write_part(self, part: Part) -> None:
        path = self.part_path(part.kind)
        path.parent.mkdir(exist_ok=True)
        part.save(path)
        self._storage.write(path, path.read_bytes())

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
        with self._indexing:
            if self._chunks is None:
                paths = sorted(self._storage.folder("outputs").glob("*-*-*.parquet"))
                self._chunks = {}
                for path in paths:
                    of_split, number, _ = path.name.split("-", 2)
                    if number.isdigit():
                        self._chunks.setdefault((of_split, int(number)), []).append(path)
            return self._chunks.setdefault((split, trial), [])

    def _read_entry(self, path: Path) -> Trial | None:
        with suppress(FileNotFoundError), self._reading(path):
            entry = json.loads(path.read_bytes())
            self._check_format(path, entry["format"])
            return Trial.from_row(entry["row"])
        return None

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
        if not path.is_file():
            return []
        with self._reading(path, OSError):
            table = pq.ParquetFile(path).read(use_threads=False)
            self._check_format(path, int(table.schema.metadata[_FORMAT_KEY]))
        return table.to_pylist()

    @contextmanager
    def _reading(self, path: Path, *also: type[Exception]) -> Iterator[None]:
        signs: tuple[type[Exception], ...] = (ValueError, KeyError, TypeError, *also)
        try:
            yield
        except signs as error:
            raise UserError(
                f"{self._shown(path)} is damaged, or is not maskfront's. Restore it, or start a new "
                "folder with --out."
            ) from error

    def _check_format(self, path: Path, version: int) -> None:
        if version > FORMAT:
            raise UserError(
                f"{self._shown(path)} has format {version}, from a later maskfront. Upgrade to open it."
            )

    def _shown(self, path: Path) -> str:
        return f"{self.location}/{path.relative_to(self.path).as_posix()}"


def finished_sweep(path: Path | str) -> SweepFolder:
    """Open a folder, or a URI."""
    folder = SweepFolder(locations.parse(path))
    if folder.manifest() is None:
        raise UserError(
            f"{path} is not a sweep folder: it has no sweep.json. Give the folder that a sweep printed."
        )
    if folder.front() is None:
        raise UserError(f"the sweep in {path} has not finished. Run its command again to resume it.")
    return folder

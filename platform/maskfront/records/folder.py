"""The sweep folder. Every write is atomic, so it holds a resumable sweep whenever the writer dies."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import filelock
import pyarrow as pa
import pyarrow.parquet as pq
import pydantic

from maskfront.atomic import write_atomically
from maskfront.errors import UserError
from maskfront.home import writable_folder
from maskfront.methods import Part
from maskfront.records.front import FORMAT, Front, Replay
from maskfront.records.manifest import Manifest
from maskfront.records.rows import Output, Split, Trial, trials_table

M = TypeVar("M", bound=pydantic.BaseModel)
_FORMAT_KEY = b"maskfront.format"


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.report = path / "report.html"
        self._chunks: dict[tuple[str, int], list[Path]] | None = None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the folder's only writer. The system frees the lock when its process dies, however that is."""
        writable_folder(self.path)
        if not (self.path / "sweep.json").exists() and any(self.path.glob("[!.]*")):
            raise UserError(f"{self.path} holds files but no sweep. Give a new or empty folder with --out.")
        lock = filelock.FileLock(self.path / ".lock", timeout=0)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise UserError(
                f"another sweep is writing to {self.path}. Wait for it, or choose another folder with --out."
            ) from None
        try:
            for partial in self.path.glob("**/.*.partial"):
                partial.unlink()
            yield
        finally:
            lock.release()

    def manifest(self) -> Manifest | None:
        return self._read_json("sweep.json", Manifest)

    def front(self) -> Front | None:
        front = self._read_json("front.json", Front)
        return front and front.model_copy(update={"folder": str(self.path)})

    def replay(self) -> Replay | None:
        return self._read_json("replay.json", Replay)

    def trials(self) -> list[Trial]:
        return [Trial.from_row(row) for row in self._read_rows(self.path / "trials.parquet")]

    def items(self) -> dict[str, dict[str, Any]]:
        """By id: `split`, `prompt` as text and `reference` as JSON."""
        return {row["item"]: row for row in self._read_rows(self.path / "items.parquet")}

    def chunks(self, trial: int, split: Split) -> dict[Path, list[Output]]:
        paths = self._chunk_paths(trial, split)
        return {path: [Output.from_row(row) for row in self._read_rows(path)] for path in paths}

    def outputs(self, trial: int, split: Split) -> list[Output]:
        return [output for chunk in self.chunks(trial, split).values() for output in chunk]

    def has_outputs(self, trial: int) -> bool:
        return any(self.path.glob(f"outputs/*-{trial:05}-*.parquet"))

    def part_path(self, kind: str) -> Path:
        return self.path / "parts" / f"{kind}.safetensors"

    def write_part(self, part: Part) -> None:
        part.save(writable_folder(self.path / "parts") / self.part_path(part.kind).name)

    def write_manifest(self, manifest: Manifest) -> None:
        self._write_json("sweep.json", manifest)

    def write_front(self, front: Front) -> None:
        self._write_json("front.json", front)

    def write_replay(self, replay: Replay) -> None:
        self._write_json("replay.json", replay)

    def write_trials(self, trials: list[Trial]) -> None:
        self._write_table(self.path / "trials.parquet", trials_table(trials))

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
        path.parent.mkdir(exist_ok=True)
        self._write_table(path, pa.Table.from_pylist([output.as_row() for output in outputs]))
        if path not in paths:
            paths.append(path)

    def _chunk_paths(self, trial: int, split: Split) -> list[Path]:
        if self._chunks is None:
            self._chunks = {}
            for path in sorted(self.path.glob("outputs/*-*-*.parquet")):
                of_split, number, _ = path.name.split("-", 2)
                if number.isdigit():
                    self._chunks.setdefault((of_split, int(number)), []).append(path)
        return self._chunks.setdefault((split, trial), [])

    def _write_json(self, name: str, record: pydantic.BaseModel) -> None:
        write_atomically(self.path / name, (record.model_dump_json(indent=2) + "\n").encode())

    def _read_json(self, name: str, kind: type[M]) -> M | None:
        path = self.path / name
        if not path.is_file():
            return None
        try:
            data = json.loads(path.read_bytes())
            _check_format(path, data["format"])
            return kind.model_validate(data)
        except (ValueError, KeyError, TypeError) as error:
            raise _damaged(path) from error

    def _write_table(self, path: Path, table: pa.Table) -> None:
        buffer = pa.BufferOutputStream()
        pq.write_table(table.replace_schema_metadata({_FORMAT_KEY: str(FORMAT)}), buffer)
        write_atomically(path, buffer.getvalue().to_pybytes())

    def _read_rows(self, path: Path) -> list[dict[str, Any]]:
        if not path.is_file():
            return []
        try:
            table = pq.ParquetFile(path).read(use_threads=False)
            _check_format(path, int(table.schema.metadata[_FORMAT_KEY]))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise _damaged(path) from error
        return table.to_pylist()


def finished_sweep(path: Path) -> SweepFolder:
    folder = SweepFolder(path.expanduser().resolve())
    if folder.manifest() is None:
        raise UserError(
            f"{path} is not a sweep folder: it has no sweep.json. Give the folder that a sweep printed."
        )
    if folder.front() is None:
        raise UserError(f"the sweep in {path} has not finished. Run its command again to resume it.")
    return folder


def _check_format(path: Path, version: int) -> None:
    if version > FORMAT:
        raise UserError(f"{path} has format {version}, from a later maskfront. Upgrade to open it.")


def _damaged(path: Path) -> UserError:
    return UserError(
        f"{path} is damaged, or is not maskfront's. Restore it, or start a new folder with --out."
    )

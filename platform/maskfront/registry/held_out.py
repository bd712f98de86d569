"""The held-out outputs of a sweep's points. A release keeps them as one file, for `verify` to pair with."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Final

import pyarrow as pa
import pyarrow.parquet as pq

from maskfront.errors import UserError
from maskfront.records.folder import SweepFolder

FILE_NAME: Final = "held_out.parquet"


@dataclass(frozen=True)
class HeldOut:
    trial: int
    item: str
    repeat: int
    text: str
    quality: float


def held_out_of(folder: SweepFolder, trials: Iterable[int], repeats: int) -> list[HeldOut]:
    """The outputs behind the folder's present verdicts. It may hold more, from an earlier spec."""
    items = {item for item, row in folder.items().items() if row["split"] == "holdout"}
    return [
        HeldOut(trial, one.item, one.repeat, one.text, one.scores["quality"])
        for trial in trials
        for one in folder.outputs(trial, "holdout")
        if one.item in items and one.repeat < repeats and one.scores
    ]


def write_held_out(outputs: Sequence[HeldOut], path: Path) -> None:
    pq.write_table(pa.Table.from_pylist([asdict(one) for one in outputs]), path)


def read_held_out(path: Path) -> list[HeldOut]:
    try:
        return [HeldOut(**row) for row in pq.ParquetFile(path).read(use_threads=False).to_pylist()]
    except (OSError, ValueError, TypeError) as error:
        raise UserError(f"{path} is damaged. Delete it, and it is fetched again.") from error

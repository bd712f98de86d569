"""Parquet files and `datasets` data sets, which both arrive as batches of Arrow columns."""

from collections.abc import Iterable, Iterator
from typing import Any

from maskfront.errors import UserError
from maskfront.tasks.tables import limits
from maskfront.tasks.tables.columns import Columns, Match
from maskfront.tasks.tables.row import Row

_BATCH_ROWS = 256


def read_parquet(data: bytes, origin: str, columns: Columns) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        limits.check_size(origin, size=sum(g.total_byte_size for g in groups), rows=file.metadata.num_rows)
        matched = columns.match(file.schema_arrow.names, origin)
        batches = file.iter_batches(_BATCH_ROWS, columns=matched.columns, use_threads=False)
        yield from _rows(batches, origin, matched)
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise UserError(f"{origin} is not readable as Parquet ({_reason(error)}). Save it again.") from None


def read_dataset(source: str, columns: Columns, config: str | None, split: str | None) -> Iterator[Row]:
    import datasets

    datasets.disable_progress_bars()
    try:
        # Since version 4, `datasets` reads data files only and runs no loading script.
        dataset = datasets.load_dataset(source, config, split=split)
    except Exception as error:  # It raises its own errors, the hub client's and those of each file format.
        raise UserError(
            f"'{source}' is not a file here and could not be loaded as a data set ({_reason(error)}). "
            "Check the name, the config, the split and the connection."
        ) from error
    if split is None:
        split = _default_split(source, list(dataset))
        dataset = dataset[split]
    origin = f"{source} ({split})"
    limits.check_size(origin, rows=len(dataset))
    matched = columns.match(dataset.column_names, origin)
    chosen = dataset.select_columns(matched.columns or dataset.column_names[:1]).with_format("arrow")
    yield from _rows(chosen.iter(_BATCH_ROWS), origin, matched)


def _default_split(source: str, splits: list[str]) -> str:
    usual = splits if len(splits) == 1 else [name for name in ("test", "validation") if name in splits]
    if not usual:
        raise UserError(f"'{source}' has no test split. Set `split` to one of: {', '.join(splits)}.")
    return usual[0]


def _rows(batches: Iterable[Any], origin: str, matched: Match) -> Iterator[Row]:
    number = size = 0
    for batch in batches:
        # A file's own figure counts a repeated value once, however often it is then unpacked.
        size += batch.nbytes
        limits.check_size(origin, size=size)
        for record in batch.to_pylist():
            number += 1
            yield matched.row(record, f"{origin}, row {number}")


def _reason(error: Exception) -> str:
    return " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__

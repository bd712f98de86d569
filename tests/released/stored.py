"""Reads sweep folders by their documented files and columns, without maskfront."""

from pathlib import Path

import pyarrow.parquet as pq

RELEASED = Path(__file__).parent


def within(old, new):
    """Whether `new` holds all that `old` does. It may have more keys."""
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return old == new


def trials(folder):
    return pq.read_table(folder / "trials.parquet").to_pylist()


def outputs(folder, trial, split):
    """Return a trial's token ids by item, and check that no item was decoded twice."""
    rows = pq.read_table(folder / "outputs", filters=[("trial", "=", trial), ("split", "=", split)])
    by_item = {row["item"]: row["ids"] for row in rows.to_pylist()}
    assert len(by_item) == rows.num_rows > 0
    return by_item

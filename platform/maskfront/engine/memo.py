"""A pass is computed once. At temperature 0, recipes walk through many identical canvases."""

from collections import OrderedDict

from maskfront.engine.query import Query
from maskfront.engine.reading import Table, Wanted
from maskfront.methods import Signal

_SHARED_SIGNALS: tuple[Signal, ...] = ("peak", "margin", "gap", "entropy", "held")
_ENTRY_OVERHEAD = 2000
"""Bytes of Python objects around an entry's arrays."""


class Memo:
    """Reduced readouts under a byte cap. The least recently used go first."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.bytes = self.hits = self.misses = 0
        self._tables: OrderedDict[bytes, Table] = OrderedDict()

    def get(self, key: bytes, query: Query) -> Table | None:
        table = self._tables.get(key)
        if table is None or not set(table.rows.tolist()).issuperset(query.look.rows.tolist()):
            return None
        self._tables.move_to_end(key)
        self.hits += 1
        return table

    def widen(self, key: bytes, query: Query, mask_id: int, shifted: bool) -> Wanted:
        """What to compute on a miss: every fed mask and every signal, for other recipes to share."""
        look, fed = query.look, query.mix.main.fed
        rows = look.rows.tolist()
        if known := self._tables.get(key):
            rows += known.rows.tolist()
        if query.previous is None:
            first = fed.start + (shifted and fed.start > 0)
            rows += (first + (query.standing[first : fed.stop] == mask_id).nonzero()[0]).tolist()
        return Wanted.of(query, rows, {*_SHARED_SIGNALS, *look.signals})

    def put(self, key: bytes, table: Table) -> None:
        self.misses += 1
        if replaced := self._tables.pop(key, None):
            self.bytes -= _size(replaced)
        self._tables[key] = table
        self.bytes += _size(table)
        while self.bytes > self.max_bytes:
            self.bytes -= _size(self._tables.popitem(last=False)[1])


def _size(table: Table) -> int:
    arrays = [table.rows, *table.columns.values(), table.attention]
    return _ENTRY_OVERHEAD + sum(array.nbytes for array in arrays if array is not None)

"""A pass is computed once. At temperature 0, recipes walk through many identical canvases."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence

from maskfront.backbones.feed import Activations
from maskfront.engine.query import Pass, Query
from maskfront.engine.reading import Table, Wanted
from maskfront.methods import Signal

_SHARED_SIGNALS: tuple[Signal, ...] = ("peak", "margin", "gap", "entropy", "held")
_ENTRY_OVERHEAD = 2000
"""Bytes of Python objects around an entry's arrays."""


class Memo:
    """Reduced readouts under a byte cap. The least recently used go first.

    What room they leave holds the head's input, for recipes that share a pass but read it differently, as
    those with another weight of guidance do.
    """

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.bytes = self.hits = self.misses = 0
        self._tables: OrderedDict[bytes, Table] = OrderedDict()
        self._outputs: OrderedDict[tuple[bytes, int], Activations] = OrderedDict()

    def get(self, key: bytes, query: Query) -> Table | None:
        table = self._tables.get(key)
        if table is None or not set(table.rows.tolist()).issuperset(query.look.rows.tolist()):
            return None
        self._tables.move_to_end(key)
        self.hits += 1
        return table

    def widen(self, key: bytes, query: Query, mask_id: int) -> Wanted:
        """What to compute on a miss: every fed mask and every signal, for other recipes to share."""
        look, fed = query.look, query.mix.main.fed
        rows = look.rows.tolist()
        if known := self._tables.get(key):
            rows += known.rows.tolist()
        if query.previous is None and look.candidates is None and not look.js_top_k:
            first = fed.start + (query.mix.main.shifted and fed.start > 0)
            rows += (first + (query.standing[first : fed.stop] == mask_id).nonzero()[0]).tolist()
        return Wanted.of(query, rows, {*_SHARED_SIGNALS, *look.signals})

    def put(self, key: bytes, table: Table) -> None:
        self.misses += 1
        if replaced := self._tables.pop(key, None):
            self.bytes -= _size(replaced)
        self._tables[key] = table
        self.bytes += _size(table)
        self._trim()

    def recall(self, passes: Iterable[Pass]) -> list[list[Pass]]:
        """Give the known passes their outputs. Returns the others in equal groups, whose first is to run."""
        groups: dict[tuple[bytes, int], list[Pass]] = {}
        for one in sorted(passes, key=lambda one: not one.feed.keep_kv):
            if one.feed.hidden_layers or one.feed.conditioning is not None:
                continue
            if (key := _key_of(one)) in self._outputs:
                self._outputs.move_to_end(key)
                one.output = self._outputs[key]
            else:
                groups.setdefault(key, []).append(one)
        return list(groups.values())

    def keep(self, groups: Iterable[Sequence[Pass]]) -> None:
        """Of the groups from `recall`, once the first of each has run."""
        for ran, *twins in groups:
            assert ran.output
            # Copies, or they would keep the whole batch's tensors alive.
            kept = Activations(
                attention=None if ran.output.attention is None else ran.output.attention.clone()
            )
            kept.features = ran.output.features.clone()
            for twin in twins:
                twin.output = ran.output if twin.feed.keep_kv else kept
            self._outputs[_key_of(ran)] = kept
            self.bytes += _output_size(kept)
        self._trim()

    def _trim(self) -> None:
        while self.bytes > self.max_bytes and self._outputs:
            self.bytes -= _output_size(self._outputs.popitem(last=False)[1])
        while self.bytes > self.max_bytes:
            self.bytes -= _size(self._tables.popitem(last=False)[1])


def _key_of(one: Pass) -> tuple[bytes, int]:
    return one.key, one.feed.attention_layers


def _output_size(output: Activations) -> int:
    return (
        _ENTRY_OVERHEAD
        + output.features.nbytes
        + (0 if output.attention is None else output.attention.nbytes)
    )


def _size(table: Table) -> int:
    arrays = [table.rows, *table.columns.values(), table.attention]
    return _ENTRY_OVERHEAD + sum(array.nbytes for array in arrays if array is not None)

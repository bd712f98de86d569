"""Shares the keys and values of prompts between decodes, so that a few-shot prefix is computed once."""

from collections import OrderedDict
from collections.abc import Iterable
from itertools import accumulate

import numpy as np
from torch import Tensor

from maskfront.backbones.backbone import Backbone
from maskfront.engine.kv_cache import BlockPass
from maskfront.engine.query import Pass, digest

_PAGE_TOKENS = 32
"""Rounded up to whole blocks."""


class PrefixCache:
    """Pages of keys and values, each known by a hash of all the tokens up to its end.

    A decode copies the pages that it finds into its own cache, so any page can be dropped at any time. The
    least recently used go first, and the end of a prompt before its start.
    """

    def __init__(self, backbone: Backbone) -> None:
        self._backbone = backbone
        self._pages: OrderedDict[bytes, list[Tensor]] = OrderedDict()
        self.max_bytes = self.bytes = 0

    def resize(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        while self._pages and self.bytes > max_bytes:
            self.bytes -= sum(piece.nbytes for piece in self._pages.popitem(last=False)[1])

    def restore(self, passes: Iterable[Pass]) -> list[Pass]:
        """Fill the passes' caches with the known pages, and return the passes to run now.

        Of those that lack the same page only one is returned. The others find it in the next round.
        """
        ready, claimed = [], set[bytes]()
        for one in passes:
            missing = self._copy_known_pages(one) if isinstance(one, BlockPass) else None
            if missing not in claimed:
                ready.append(one)
            if missing:
                claimed.add(missing)
        return ready

    def store(self, one: BlockPass, first_new: int) -> None:
        """Keep the prompt's pages that a pass has just computed, from the position `first_new` on."""
        cache, size = one.cache, _page_size(one)
        if first_new >= _shareable(one):
            return
        keys = _page_keys(one)[: len(cache.ids) // size]
        for number, key in reversed(list(enumerate(keys))):
            if key not in self._pages:
                span = slice(number * size, (number + 1) * size)
                self._pages[key] = [piece[:, span].clone() for piece in cache.room(self._backbone).pieces]
                self.bytes += sum(piece.nbytes for piece in self._pages[key])
            self._pages.move_to_end(key)
        self.resize(self.max_bytes)

    def _copy_known_pages(self, one: BlockPass) -> bytes | None:
        """Returns the key of the first page that the pass still lacks."""
        cache, size = one.cache, _page_size(one)
        if not cache.shareable or cache.keep_prefix_of(one.context) >= _shareable(one):
            return None
        keys, known = _page_keys(one), len(cache.ids) // size
        while known < len(keys) and keys[known] in self._pages:
            span = slice(known * size, (known + 1) * size)
            for piece, page in zip(cache.room(self._backbone).pieces, self._pages[keys[known]], strict=True):
                piece[:, span] = page
            known += 1
            cache.ids = one.context[: span.stop]
        for key in reversed(keys[:known]):
            if key in self._pages:
                self._pages.move_to_end(key)
        return keys[known] if known < len(keys) else None


def _page_size(one: BlockPass) -> int:
    return _PAGE_TOKENS + -_PAGE_TOKENS % one.cache.block


def _shareable(one: BlockPass) -> int:
    """How many tokens of the context lie in whole pages of the prompt."""
    tokens = min(one.cache.shareable, len(one.context))
    return tokens - tokens % _page_size(one)


def _page_keys(one: BlockPass) -> list[bytes]:
    """The block size is part of them, since it changes what a prompt's tokens see."""
    pages = np.reshape(one.context[: _shareable(one)], (-1, _page_size(one)))
    return list(accumulate(pages, digest, initial=digest(one.cache.block)))[1:]

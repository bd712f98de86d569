"""What the fused path decides on the host: buckets, the table of tiles, and whether it is used at all."""

import ctypes
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from maskfront.backbones.backbone import Backbone, load_backbone
from maskfront.backbones.batch import Batch
from maskfront.backbones.feed import Feed, Past, Slab
from maskfront.backbones.kernels.tiles import BUCKETS, TILE, Tile, bucket_of, can_tile, mask_words, tile_table
from maskfront.errors import UserError
from tests.models import backbone

DEPTH = 2


def numbered_slab(positions):
    """Each entry holds 1,000 times its layer plus its position."""
    return Slab((1000 * torch.arange(DEPTH)[:, None] + torch.arange(positions)).float())


def test_a_bucket_is_the_smallest_that_fits_and_pads_little():
    for rows in range(1, BUCKETS[-1] + 1):
        assert bucket_of(rows) == min(bucket for bucket in BUCKETS if bucket >= rows)
        assert bucket_of(rows) - rows < max(32, rows / 4)
    assert bucket_of(BUCKETS[-1] + 1) is None


@given(
    st.lists(st.tuples(st.integers(0, 70), st.integers(1, 200), st.integers(0, 70)), min_size=1, max_size=5)
)
def test_tiles_cover_each_row_once_and_address_exactly_its_past(sizes):
    feeds = []
    for before, rows, after in sizes:
        size = before + rows + after
        spans = tuple(
            span for span in (slice(0, before), slice(size - after, size)) if span.stop > span.start
        )
        feeds.append(Feed(np.zeros(rows, int), before + np.arange(rows), Past(numbered_slab(size), spans)))
    assert all(map(can_tile, feeds))
    batch = Batch(feeds, DEPTH, torch.device("cpu"))
    tiles = [Tile(*row) for row in tile_table(batch.sequences, range(len(feeds))).tolist()]
    covered = [t.first_row + row for t in tiles for row in range(t.first_query, t.rows)[:TILE]]
    assert covered == list(range(len(batch.ids)))
    for tile in tiles:
        sequence = batch.sequences[tile.mask]
        assert (tile.tiles, slice(tile.first_row, tile.first_row + tile.rows)) == (len(tiles), sequence.rows)
        stored = [tile.head_start + key for key in range(tile.head_keys)]
        stored += [tile.tail_start + key for key in range(tile.past_keys - tile.head_keys)]
        found = [
            ctypes.c_float.from_address(tile.past + 4 * (tile.past_positions + at)).value for at in stored
        ]
        past = sequence.feed.past
        assert found == [value for span in past.spans for value in past.kv[1][span].tolist()]


@given(st.integers(1, 80), st.integers(0, 80))
def test_a_mask_has_a_bit_for_each_key_and_shows_the_whole_past(rows, past):
    allowed = np.random.default_rng(rows).random((rows, rows)) < 0.5
    feed = Feed(np.zeros(rows, int), np.arange(rows), Past(numbered_slab(past), (slice(0, past),)), allowed)
    keys = np.arange(past + rows)
    bits = mask_words(feed)[:, keys // 64] >> keys % 64 & 1
    assert np.array_equal(bits, np.hstack([np.ones((rows, past)), allowed]))


@pytest.mark.parametrize(
    "past",
    [
        Past(list(numbered_slab(9)), (slice(0, 4),)),
        Past(numbered_slab(9), (slice(0, 1), slice(2, 3), slice(4, 5))),
        Past(numbered_slab(9), (slice(4, 10),)),
    ],
    ids=["in pieces", "three spans", "past its end"],
)
def test_a_cache_that_the_kernel_cannot_address_is_left_to_the_plain_path(past):
    assert not can_tile(Feed(np.zeros(2, int), np.arange(2), past))


def test_a_misspelt_path_is_refused_before_the_model_is_looked_for(monkeypatch):
    monkeypatch.setenv("MASKFRONT_CUDA_PATH", "graph")
    with pytest.raises(UserError, match=r"MASKFRONT_CUDA_PATH.*graphs"):
        load_backbone("no/such-model")


def test_without_triton_the_plain_path_runs_after_a_warning_that_the_user_can_silence(monkeypatch, recwarn):
    loaded, feeds = backbone("llada"), [Feed(np.arange(5), np.arange(5))]
    monkeypatch.setattr(Backbone, "_can_fuse", lambda self: True)
    monkeypatch.setitem(sys.modules, "maskfront.backbones.kernels.fused", None)
    monkeypatch.setenv("MASKFRONT_CUDA_PATH", "plain")
    plain = Backbone(loaded.description, loaded.network)
    assert not recwarn
    monkeypatch.setenv("MASKFRONT_CUDA_PATH", "graphs")
    with pytest.warns(UserWarning, match="MASKFRONT_CUDA_PATH=plain"):
        fallen = Backbone(loaded.description, loaded.network)
    assert torch.equal(fallen.run(feeds)[0].features, plain.run(feeds)[0].features)

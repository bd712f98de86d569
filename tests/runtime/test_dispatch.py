"""Who decodes what, as workers come, go and fail."""

import sys
from collections import Counter
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskfront.runtime.dispatch import CHUNK, WINDOW, Dispatcher


def with_workers(workers):
    dispatch = Dispatcher()
    for worker in workers:
        dispatch.add_worker(worker)
    return dispatch


def places(dispatch, prompts):
    """Where each prompt of one batch runs, when all workers are equally fast."""
    batch, found = dispatch.add(prompts), {}
    while chunks := list(dispatch.hand_out()):
        for chunk in chunks:
            found |= {item.prompt: chunk.worker for item in chunk.items}
            dispatch.done(chunk)
    dispatch.withdraw(batch)
    return found


@given(st.randoms(use_true_random=True), st.lists(st.integers(1, 300), min_size=1, max_size=4))
def test_whatever_befalls_the_workers_each_decode_is_done_once(random, sizes):
    dispatch, workers, flying, done = with_workers([0]), [0], [], Counter()
    batches = [dispatch.add([random.choice([at, None]) for at in range(size)]) for size in sizes]
    for step in range(1, 10_000):
        flying += dispatch.hand_out()
        if not dispatch.outstanding:
            break
        assert flying or not workers, "work is waiting while every worker is idle"
        for worker in workers:
            own = [chunk for chunk in flying if chunk.worker == worker]
            assert sum(len(chunk.items) for chunk in own) <= WINDOW
            assert all(0 < len(chunk.items) <= CHUNK for chunk in own)
            assert len(own) == 1 or not any(chunk.alone for chunk in own)
        if not workers or random.random() < 0.05:
            workers.append(step)
            dispatch.add_worker(step)
        elif random.random() < 0.1:
            dispatch.remove_worker(gone := workers.pop(random.randrange(len(workers))))
            for chunk in [chunk for chunk in flying if chunk.worker == gone]:
                flying.remove(chunk)
                is_blamed = chunk.items[0].failures < 2 and random.random() < 0.5
                assert dispatch.retry(chunk) if is_blamed else dispatch.requeue(chunk) is None
        else:
            dispatch.done(chunk := flying.pop(random.randrange(len(flying))))
            done.update((chunk.batch, item.index) for item in chunk.items)
    wanted = {(batch, at): 1 for batch, size in zip(batches, sizes, strict=True) for at in range(size)}
    assert done == wanted


@given(st.integers(1, 7), st.integers(16, 60))
def test_prompts_stay_with_their_memo_and_a_newcomer_takes_only_its_share(count, prompts):
    dispatch = with_workers(range(count))
    before = places(dispatch, range(prompts))
    assert places(dispatch, reversed(range(prompts))) == before
    dispatch.add_worker("late")
    joined = places(dispatch, range(prompts))
    assert all(joined[prompt] in (before[prompt], "late") for prompt in before)
    shares = Counter(joined.values()).values()
    assert (len(shares), max(shares) - min(shares) <= 1) == (count + 1, True)
    dispatch.remove_worker(0)
    left = places(dispatch, range(prompts))
    assert {prompt for prompt in left if left[prompt] != joined[prompt]} == {
        prompt for prompt in joined if joined[prompt] == 0
    }


def test_a_fast_worker_borrows_from_a_slow_one_without_moving_any_home():
    dispatch = with_workers(["fast", "slow"])
    owners = places(dispatch, range(100))
    for _ in range(8):
        dispatch.add(range(100))
    held = []
    while chunks := list(dispatch.hand_out()):
        for chunk in chunks:
            held.append(chunk) if chunk.worker == "slow" else dispatch.done(chunk)
    assert dispatch.outstanding == sum(len(chunk.items) for chunk in held) <= WINDOW
    for chunk in held:
        dispatch.done(chunk)
    assert places(dispatch, range(100)) == owners


def test_decodes_without_a_memo_are_spread_evenly():
    dispatch = with_workers(range(4))
    dispatch.add([None] * 40)
    assert [(chunk.worker, len(chunk.items)) for chunk in dispatch.hand_out()] == [(n, 10) for n in range(4)]


def test_after_one_clean_retry_all_workers_take_the_recipe_again():
    dispatch = with_workers(range(3))
    dispatch.add(range(3 * CHUNK))
    for chunk in list(dispatch.hand_out()):
        dispatch.retry(chunk)
    (retry,) = dispatch.hand_out()
    dispatch.done(retry)
    assert {(chunk.worker, chunk.alone) for chunk in dispatch.hand_out()} == {(n, False) for n in range(3)}


def test_a_chunk_that_always_fails_is_tried_in_smaller_batches_on_one_worker_at_a_time():
    dispatch = with_workers(range(3))
    dispatch.add(range(3 * CHUNK))
    assert all([dispatch.retry(chunk) for chunk in list(dispatch.hand_out())])  # noqa: C419
    (smaller,) = dispatch.hand_out()
    assert dispatch.retry(smaller)
    (single,) = dispatch.hand_out()
    assert not dispatch.retry(single)
    assert (len(smaller.items), len(single.items)) == (16, 1)


def lines_for_each_chunk(workers, prompts):
    """The lines of Python that dispatching takes, with one trial more in flight than there are workers."""
    dispatch, flying, random, lines = with_workers(range(workers)), [], Random(0), Counter()
    for _ in range(workers + 1):
        dispatch.add(prompts)

    def count(frame, event, argument):
        lines[event] += 1
        return count

    tracer = sys.gettrace()
    sys.settrace(count)
    try:
        for _ in range(1000):
            flying += dispatch.hand_out()
            chunk = flying.pop(random.randrange(len(flying)))
            dispatch.done(chunk)
            if not (chunk.batch.in_flight or chunk.batch.waiting):
                dispatch.withdraw(chunk.batch)
                dispatch.add(prompts)
    finally:
        sys.settrace(tracer)
    return lines["line"] / 1000


@pytest.mark.parametrize("prompts", [range(300), range(75), [None] * 300], ids=["memo", "a rung", "no memo"])
def test_the_work_for_a_chunk_grows_no_faster_than_the_number_of_workers(prompts):
    assert lines_for_each_chunk(32, prompts) < 4 * lines_for_each_chunk(8, prompts)

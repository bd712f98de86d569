"""Who decodes what, as workers come, go and fail."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from maskfront.runtime.dispatch import CHUNK, WINDOW, Dispatcher


def crewed(workers):
    dispatch = Dispatcher()
    for worker in workers:
        dispatch.join(worker)
    return dispatch


def places(dispatch, prompts):
    """Where each prompt of one order runs, when all workers are equally fast."""
    order, found = dispatch.add(prompts), {}
    while chunks := list(dispatch.hand_out()):
        for chunk in chunks:
            found |= {unit.prompt: chunk.worker for unit in chunk.units}
            dispatch.done(chunk)
    dispatch.withdraw(order)
    return found


@given(st.randoms(use_true_random=True), st.lists(st.integers(1, 300), min_size=1, max_size=4))
def test_whatever_befalls_the_workers_each_decode_is_done_once(random, sizes):
    dispatch, workers, flying, done = crewed([0]), [0], [], Counter()
    orders = [dispatch.add([random.choice([at, None]) for at in range(size)]) for size in sizes]
    for step in range(1, 10_000):
        flying += dispatch.hand_out()
        if not dispatch.outstanding:
            break
        assert flying or not workers, "work is waiting while every worker is idle"
        for worker in workers:
            own = [chunk for chunk in flying if chunk.worker == worker]
            assert sum(len(chunk.units) for chunk in own) <= WINDOW
            assert all(0 < len(chunk.units) <= CHUNK for chunk in own)
            assert len(own) == 1 or not any(chunk.alone for chunk in own)
        if not workers or random.random() < 0.05:
            workers.append(step)
            dispatch.join(step)
        elif random.random() < 0.1:
            dispatch.leave(gone := workers.pop(random.randrange(len(workers))))
            for chunk in [chunk for chunk in flying if chunk.worker == gone]:
                flying.remove(chunk)
                is_blamed = chunk.units[0].strikes < 2 and random.random() < 0.5
                assert dispatch.blame(chunk) if is_blamed else dispatch.lost(chunk) is None
        else:
            dispatch.done(chunk := flying.pop(random.randrange(len(flying))))
            done.update((chunk.order, unit.index) for unit in chunk.units)
    wanted = {(order, at): 1 for order, size in zip(orders, sizes, strict=True) for at in range(size)}
    assert done == wanted


@given(st.integers(1, 7), st.integers(16, 60))
def test_prompts_stay_with_their_memo_and_a_newcomer_takes_only_its_share(count, prompts):
    dispatch = crewed(range(count))
    before = places(dispatch, range(prompts))
    assert places(dispatch, reversed(range(prompts))) == before
    dispatch.join("late")
    joined = places(dispatch, range(prompts))
    assert all(joined[prompt] in (before[prompt], "late") for prompt in before)
    shares = Counter(joined.values()).values()
    assert (len(shares), max(shares) - min(shares) <= 1) == (count + 1, True)
    dispatch.leave(0)
    left = places(dispatch, range(prompts))
    assert {prompt for prompt in left if left[prompt] != joined[prompt]} == {
        prompt for prompt in joined if joined[prompt] == 0
    }


def test_a_fast_worker_borrows_from_a_slow_one_without_moving_any_home():
    dispatch = crewed(["fast", "slow"])
    homes = places(dispatch, range(100))
    for _ in range(8):
        dispatch.add(range(100))
    held = []
    while chunks := list(dispatch.hand_out()):
        for chunk in chunks:
            held.append(chunk) if chunk.worker == "slow" else dispatch.done(chunk)
    assert dispatch.outstanding == sum(len(chunk.units) for chunk in held) <= WINDOW
    for chunk in held:
        dispatch.done(chunk)
    assert places(dispatch, range(100)) == homes


def test_decodes_without_a_memo_are_spread_evenly():
    dispatch = crewed(range(4))
    dispatch.add([None] * 40)
    assert [(chunk.worker, len(chunk.units)) for chunk in dispatch.hand_out()] == [(n, 10) for n in range(4)]


def test_after_one_clean_retry_all_workers_take_the_recipe_again():
    dispatch = crewed(range(3))
    dispatch.add(range(3 * CHUNK))
    for chunk in list(dispatch.hand_out()):
        dispatch.blame(chunk)
    (retry,) = dispatch.hand_out()
    dispatch.done(retry)
    assert {(chunk.worker, chunk.alone) for chunk in dispatch.hand_out()} == {(n, False) for n in range(3)}


def test_a_chunk_that_always_fails_is_tried_in_smaller_batches_on_one_worker_at_a_time():
    dispatch = crewed(range(3))
    dispatch.add(range(3 * CHUNK))
    assert all([dispatch.blame(chunk) for chunk in list(dispatch.hand_out())])  # noqa: C419
    (smaller,) = dispatch.hand_out()
    assert dispatch.blame(smaller)
    (single,) = dispatch.hand_out()
    assert not dispatch.blame(single)
    assert (len(smaller.units), len(single.units)) == (16, 1)

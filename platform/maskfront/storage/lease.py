"""One writer at a time for a folder in an object store, which has no locks.

A writer leaves a mark and then looks for others. The stores list what has been written, so of two that start
together at least one sees the other. A mark is renewed while its writer lives, and lapses when it is killed.
"""

import contextlib
import threading
import time
import uuid
import warnings

from maskfront.storage.bucket import Bucket, StoreError

LAPSE_S = 30.0
_MARKS = ".writers"


def is_held(bucket: Bucket) -> bool:
    """Whether a writer has renewed its mark lately, by this machine's clock."""
    return any(time.time() - written <= LAPSE_S for written in bucket.written(_MARKS).values())


class Lease:
    def __init__(self, bucket: Bucket) -> None:
        self._bucket, self._mark = bucket, f"{_MARKS}/{uuid.uuid4().hex}"
        self._renewed = 0.0
        self._renewing, self._released = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._keep, name="lease", daemon=True)

    def acquire(self) -> bool:
        """False if another writer is alive. The mark of a dead one is waited out. Release it in any case."""
        ages, first = self._mark_and_look()
        if any(age <= LAPSE_S for age in ages.values()):
            warnings.warn(
                f"another sweep has just written to {self._bucket.uri}. Waiting up to {LAPSE_S:g} s to see "
                "whether it is alive.",
                stacklevel=2,
            )
        while ages:
            for mark, age in ages.items():
                if age > LAPSE_S:
                    self._bucket.delete(mark)
            if min(ages.values()) <= LAPSE_S:
                time.sleep(LAPSE_S / 15)
            ages, written = self._mark_and_look()
            if written.items() - first.items():
                return False
        self._thread.start()
        return True

    def check(self) -> None:
        """Call before each write. A writer that was suspended or cut off may have been replaced."""
        if time.time() - self._renewed > LAPSE_S / 2:
            self._renew()

    def release(self) -> None:
        self._released.set()
        with self._renewing, contextlib.suppress(StoreError):  # Then it lapses.
            self._bucket.delete(self._mark)

    def _keep(self) -> None:
        while not self._released.wait(LAPSE_S / 6):
            with contextlib.suppress(StoreError):  # `check` raises it, where it can stop the sweep.
                self._renew()

    def _renew(self) -> None:
        with self._renewing:
            if self._released.is_set():
                return
            # Whoever takes over deletes our mark, so it is missing even if they have since finished.
            if self._bucket.get(self._mark) is None:
                raise StoreError(f"another sweep has taken over {self._bucket.uri}")
            began, lapsed = time.time(), time.time() - self._renewed > LAPSE_S
            self._bucket.put(self._mark, b"")
            if lapsed and self._bucket.written(_MARKS).keys() != {self._mark}:
                self._bucket.delete(self._mark)
                raise StoreError(f"another sweep is taking over {self._bucket.uri}")
            self._renewed = began

    def _mark_and_look(self) -> tuple[dict[str, float], dict[str, float]]:
        """The age of every other mark, and when it was written. Our own mark tells the store's time."""
        self._renewed = time.time()
        self._bucket.put(self._mark, b"")
        written = self._bucket.written(_MARKS)
        now = written.pop(self._mark, self._renewed)
        return {mark: now - then for mark, then in written.items()}, written

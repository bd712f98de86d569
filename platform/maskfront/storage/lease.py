"""Allows one writer at a time in a folder of an object store, which has no locks.

A writer puts a marker object and then lists the others. Listings are consistent, so of two writers that start
together at least one sees the other. A marker is renewed while its writer lives, and expires if it is killed.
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
        self._bucket, self._marker = bucket, f"{_MARKS}/{uuid.uuid4().hex}"
        self._renewed = 0.0
        self._renewing, self._released = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._heartbeat, name="lease", daemon=True)

    def acquire(self) -> bool:
        """Take the lease once dead writers' markers expire, or return False. Call `release` either way."""
        ages, first = self._put_and_list()
        if any(age <= LAPSE_S for age in ages.values()):
            warnings.warn(
                f"another sweep has just written to {self._bucket.uri}. Waiting up to {LAPSE_S:g} s to see "
                "whether it is alive.",
                stacklevel=2,
            )
        while ages:
            for marker, age in ages.items():
                if age > LAPSE_S:
                    self._bucket.delete(marker)
            if min(ages.values()) <= LAPSE_S:
                time.sleep(LAPSE_S / 15)
            ages, written = self._put_and_list()
            if written.items() - first.items():
                return False
        self._thread.start()
        return True

    def check(self) -> None:
        """Raise if the lease was lost, as after a suspension. Call it before each write."""
        if time.time() - self._renewed > LAPSE_S / 2:
            self._renew()

    def release(self) -> None:
        self._released.set()
        with self._renewing, contextlib.suppress(StoreError):  # Then it expires.
            self._bucket.delete(self._marker)

    def _heartbeat(self) -> None:
        while not self._released.wait(LAPSE_S / 6):
            with contextlib.suppress(StoreError):  # `check` raises it, where it can stop the sweep.
                self._renew()

    def _renew(self) -> None:
        with self._renewing:
            if self._released.is_set():
                return
            # Whoever takes over deletes our marker, so it is missing even if they have since finished.
            if self._bucket.get(self._marker) is None:
                raise StoreError(f"another sweep has taken over {self._bucket.uri}")
            started, expired = time.time(), time.time() - self._renewed > LAPSE_S
            self._bucket.put(self._marker, b"")
            if expired and self._bucket.written(_MARKS).keys() != {self._marker}:
                self._bucket.delete(self._marker)
                raise StoreError(f"another sweep is taking over {self._bucket.uri}")
            self._renewed = started

    def _put_and_list(self) -> tuple[dict[str, float], dict[str, float]]:
        """Put our marker, and return the others' ages and modification times by the store's clock."""
        self._renewed = time.time()
        self._bucket.put(self._marker, b"")
        written = self._bucket.written(_MARKS)
        now = written.pop(self._marker, self._renewed)
        return {marker: now - then for marker, then in written.items()}, written

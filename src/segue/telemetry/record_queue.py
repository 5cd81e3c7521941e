"""Bounded queues that bring records to their readers in batches, so that no call waits for a reader."""

import atexit
import logging
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable

from segue.core.bridge import at_exit, background_loop
from segue.core.records import Attempt

log = logging.getLogger("segue")

BatchReader = Callable[[list[Attempt]], object]

MAX_QUEUED_RECORDS = 20_000

_BATCH_SECONDS = 0.2
"""How long records collect before they are delivered as one batch."""

_RETRY_SLOWDOWN = 10
"""How many times longer the wait is before a failed batch is delivered again."""

_MAX_IDLE_ROUNDS = 25
"""A queue's thread ends after this many waits without a record. A thread that lived on would keep its client alive."""

_FLUSH_TIMEOUT_SECONDS = 10

_all_queues: "weakref.WeakSet[RecordQueue]" = weakref.WeakSet()


class RecordQueue:
    """One reader's queue and thread. A slow or broken reader holds up neither a call nor another reader.

    Args:
        name: What warnings call the reader, as the start of a sentence.
        reader: Called with each batch, on another thread, and never twice at once.
        retry: Whether a batch is delivered again after the reader has failed on it.
    """

    def __init__(self, name: str, reader: BatchReader, *, retry: bool = False) -> None:
        self._name = name
        self._reader = reader
        self._retry = retry
        self._has_dropped_records = False
        self._is_failing = False
        self._is_paused = False
        self._reset()
        _all_queues.add(self)
        at_exit(_flush_all)

    def _reset(self) -> None:
        """Start with no records and no thread."""
        self._records: deque[Attempt] = deque()
        self._delivery_lock = threading.Lock()
        self._thread_lock = threading.Lock()
        self._has_thread = False

    def put(self, record: Attempt) -> None:
        """Queue a record, or drop it if the queue is full. This never waits."""
        if len(self._records) >= MAX_QUEUED_RECORDS:
            self._warn_of_dropping()
            return
        self._records.append(record)
        self._is_paused = False
        if not self._has_thread:
            self._start_thread()

    @property
    def is_busy(self) -> bool:
        """Whether any record is waiting, or is being read."""
        return bool(self._records) or self._delivery_lock.locked()

    def flush(self, seconds: float = _FLUSH_TIMEOUT_SECONDS) -> None:
        """Deliver the queued records now, and wait up to `seconds` for the reader."""
        if not self.is_busy:
            return
        delivery = threading.Thread(target=self._deliver, daemon=True)
        try:
            delivery.start()
        except RuntimeError:  # Python 3.12 starts no thread once the program is ending.
            self._deliver()
        else:
            delivery.join(seconds)

    def pause_retries(self) -> None:
        """Stop retrying a reader that is failing. Its records wait for the next record, flush or the program's end."""
        self._is_paused = self._is_failing

    def _warn_of_dropping(self) -> None:
        if not self._has_dropped_records:
            log.warning("%s is %d records behind, so newer ones are dropped.", self._name, MAX_QUEUED_RECORDS)
        self._has_dropped_records = True

    def _start_thread(self) -> None:
        with self._thread_lock:
            if not self._has_thread:
                self._has_thread = True
                background_loop()  # A reader may need it at the program's end, when Python 3.12 could not start it.
                threading.Thread(target=self._deliver_until_idle, name="segue-records", daemon=True).start()

    def _deliver_until_idle(self) -> None:
        """Deliver a batch after each wait, until the queue is paused or has long been empty."""
        idle_rounds = 0
        while True:
            is_retrying = self._is_failing and self._retry
            time.sleep(_BATCH_SECONDS * _RETRY_SLOWDOWN if is_retrying else _BATCH_SECONDS)
            idle_rounds = 0 if self._records else idle_rounds + 1
            if not self._is_paused:
                self._deliver()
            should_end = self._is_paused or idle_rounds >= _MAX_IDLE_ROUNDS
            if should_end and self._try_end_thread():
                return

    def _try_end_thread(self) -> bool:
        """Mark the thread as ended and return True, unless a record has just arrived for it."""
        with self._thread_lock:
            # `put` adds its record and then reads the flag, without the lock. Clearing the flag before looking at the
            # records means that either `put` starts a new thread, or this thread sees the record.
            self._has_thread = False
            if self._is_paused or not self._records:
                return True
            self._has_thread = True
            return False

    def _deliver(self) -> None:
        """Give the reader all queued records. Of several failures in a row, only the first is logged."""
        with self._delivery_lock:
            batch = [self._records.popleft() for _ in range(len(self._records))]
            if not batch:
                return
            try:
                self._reader(batch)
            except Exception as error:
                if not self._is_failing:
                    log.warning("%s failed: %s: %s", self._name, type(error).__name__, error)
                self._is_failing = True
                if self._retry:
                    self._records.extendleft(reversed(batch))
            else:
                self._is_failing = False


def for_each_record(hook: Callable[[Attempt], object]) -> BatchReader:
    """Make a reader of batches from a function that takes one record.

    If the function fails on one record, it still gets the others. The last error is raised at the end of the batch.
    """

    def read_batch(batch: list[Attempt]) -> None:
        last_error = None
        for record in batch:
            try:
                hook(record)
            except Exception as error:
                last_error = error
        if last_error:
            raise last_error

    return read_batch


@atexit.register
def _flush_all() -> None:
    """Deliver all records. This runs when the main thread ends, and again for the calls of threads that outlive it."""
    for queue in list(_all_queues):
        queue.flush()


def _reset_all() -> None:
    """Empty the queues of a forked child. The parent delivers the records that were queued before the fork."""
    for queue in _all_queues:
        queue._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)

"""Records reach their readers off the call's path, in batches, through bounded queues."""

import logging
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable

from segue.core.bridge import at_exit
from segue.core.replies import Attempt

log = logging.getLogger("segue")

MOST_QUEUED = 20_000
_GATHER = 0.2
"""Seconds for which records gather into a batch."""
_IDLE_ROUNDS = 25

_feeds: "weakref.WeakSet[RecordQueue]" = weakref.WeakSet()


class RecordQueue:
    """One reader's queue and thread, so that a slow or broken reader holds up neither a call nor another reader.

    With `keep`, a batch that the reader fails on is offered again.
    """

    def __init__(self, name: str, read: Callable[[list[Attempt]], object], keep: bool = False) -> None:
        self._name, self._read, self._keep = name, read, keep
        self.dropped = 0
        self.failing = False
        self.closed = False
        """Its client is closed. What the reader has failed on waits for the next record, or for the program's end."""
        self._reset()
        _feeds.add(self)
        at_exit(_flush_all)

    def _reset(self) -> None:
        self._queue: deque[Attempt] = deque()
        self._reading, self._starting = threading.Lock(), threading.Lock()
        self._running = False

    def __call__(self, record: Attempt) -> None:
        if len(self._queue) >= MOST_QUEUED:
            if not self.dropped:
                log.warning("%s is %d records behind, so newer ones are dropped.", self._name, MOST_QUEUED)
            self.dropped += 1
            return
        self._queue.append(record)
        self.closed = False
        if not self._running:
            with self._starting:
                if not self._running:
                    self._running = True
                    threading.Thread(target=self._run, name="segue-records", daemon=True).start()

    def _run(self) -> None:
        idle = 0
        while True:
            time.sleep(_GATHER * (10 if self.failing and self._keep else 1))
            idle = 0 if self._queue else idle + 1
            if not self.closed:
                self._deliver()
            if idle >= _IDLE_ROUNDS or self.closed:  # A thread that lived on would keep its client from being freed.
                with self._starting:
                    self._running = False
                    if self.closed or not self._queue:
                        return
                    self._running = True

    def _deliver(self) -> None:
        with self._reading:
            if not (batch := [self._queue.popleft() for _ in range(len(self._queue))]):
                return
            try:
                self._read(batch)
                self.failing = False
            except Exception as problem:
                if not self.failing:
                    log.warning("%s failed: %s: %s", self._name, type(problem).__name__, problem)
                self.failing = True
                if self._keep:
                    self._queue.extendleft(reversed(batch))

    @property
    def busy(self) -> bool:
        return bool(self._queue) or self._reading.locked()

    def flush(self, seconds: float = 10) -> None:
        """Wait until what is queued has been read, but not for ever."""
        if self.busy:
            delivering = threading.Thread(target=self._deliver, daemon=True)
            delivering.start()
            delivering.join(seconds)


def for_each_record(hook: Callable[[Attempt], object]) -> Callable[[list[Attempt]], None]:
    """A reader of batches from a reader of single records, which may fail on one and still get the others."""

    def read(batch: list[Attempt]) -> None:
        failure = None
        for record in batch:
            try:
                hook(record)
            except Exception as problem:
                failure = problem
        if failure:
            raise failure

    return read


def _flush_all() -> None:
    for feed in list(_feeds):
        feed.flush()


def _after_fork() -> None:
    for feed in _feeds:
        feed._reset()  # What was queued is the parent's to write.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

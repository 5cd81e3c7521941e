"""SQLite, on a worker thread that runs a whole transaction at a time."""

import asyncio
import atexit
import contextlib
import functools
import os
import re
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

from segue.core.bridge import wake
from segue.storage.database import Database, Mode, Row, Work
from segue.storage.failures import guarded

T = TypeVar("T")
Jobs = SimpleQueue[Callable[[], None] | None]

BUSY_SECONDS = 30.0
"""How long a write waits for another process's."""

_lock = threading.Lock()
_databases: "weakref.WeakSet[Sqlite]" = weakref.WeakSet()
_creating = threading.Lock()


class Sqlite(Database):
    """A database file that threads and processes share."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._connection: sqlite3.Connection | None = None
        self._in_use = threading.Lock()
        self._jobs: Jobs | None = None
        with _lock:
            _databases.add(self)

    async def _run(self, work: Work[T], mode: Mode) -> T:
        working = self._on_worker(lambda: self._transact(work, mode))
        return await guarded(working, (sqlite3.Error, OSError), f"SQLite at {self._path}")

    async def close(self) -> None:
        if self._jobs is not None:
            await self._on_worker(self._disconnect)

    async def _on_worker(self, call: Callable[[], T]) -> T:
        done = asyncio.get_running_loop().create_future()
        results: list[T] = []
        errors: list[BaseException] = []

        def job() -> None:
            try:
                with self._in_use:
                    results.append(call())
            except BaseException as error:
                errors.append(error)
            wake(done)

        (self._jobs or self._start()).put(job)
        await done
        if errors:
            raise errors.pop()
        return results[0]

    def _start(self) -> Jobs:
        # A ThreadPoolExecutor refuses work once the main thread has ended, while other threads may still send.
        with _lock:
            if self._jobs is None:
                self._jobs = Jobs()
                threading.Thread(target=_serve, args=(self._jobs,), name="segue-sqlite", daemon=True).start()
                weakref.finalize(self, self._jobs.put, None).atexit = False
            return self._jobs

    def _transact(self, work: Work[T], mode: Mode) -> T:
        connection = self._connection = self._connection or _connect(self._path)
        with connection:
            if mode != "statement":
                # A transaction that takes the write lock late fails at once, without the busy timeout.
                connection.execute("BEGIN" if mode == "read" else "BEGIN IMMEDIATE")
            # `_Statements` never suspends, so one step runs the coroutine to its end.
            with contextlib.closing(work(_Statements(connection))) as running:
                try:
                    running.send(None)
                except StopIteration as end:
                    return end.value  # type: ignore[no-any-return]
            raise RuntimeError("A transaction may await nothing but its own statements.")

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None


class _Statements:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    async def execute(self, sql: str, *args: object) -> int:
        return max(self._connection.execute(_translated(sql), args).rowcount, 0)

    async def fetch(self, sql: str, *args: object) -> list[Any]:
        return self._connection.execute(_translated(sql), args).fetchall()

    async def executemany(self, sql: str, rows: Sequence[Row]) -> None:
        self._connection.executemany(_translated(sql), rows)


@functools.lru_cache(maxsize=256)
def _translated(sql: str) -> str:
    return re.sub(r"\$(?=\d)", "?", sql).replace("$now", "segue_now()")


def _serve(jobs: Jobs) -> None:
    while job := jobs.get():
        job()
        del job  # It holds the database, whose end is what ends this thread.


def _connect(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Closing any descriptor of a file drops the process's locks on it, so a file that exists is left to SQLite.
    with _creating, contextlib.suppress(FileExistsError):
        os.close(os.open(path.resolve(), os.O_CREAT | os.O_EXCL, 0o600))
    connection = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    connection.create_function("segue_now", 0, time.time)
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
            return connection
        except sqlite3.Error as error:
            # The change to WAL ignores the busy timeout when several processes make it at once.
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                connection.close()
                raise
            time.sleep(0.01)


_paused: list[Sqlite] = []


def _pause() -> None:
    # A child that inherits an open connection believes it holds the parent's locks, even through a new connection.
    # Whichever closes first would then delete the write-ahead log under the other.
    _lock.acquire()
    for database in list(_databases):
        database._in_use.acquire()
        _paused.append(database)
        database._disconnect()


def _resume(*, forked: bool = False) -> None:
    while _paused:
        database = _paused.pop()
        if forked:
            database._jobs = None
        database._in_use.release()
    _lock.release()


@atexit.register
def _shut_down() -> None:
    # Closing moves the write-ahead log into the database, so that the one file is a whole copy.
    _pause()
    _resume()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=lambda: _resume(forked=True))

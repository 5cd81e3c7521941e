"""SQLite, on a worker thread that runs one whole transaction at a time."""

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
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar, cast

from segue.core.bridge import wake
from segue.storage.connections.database import Database, Mode, Row, Work
from segue.storage.connections.failures import translate_errors
from segue.storage.paging import PAGE_SIZE

T = TypeVar("T")

JobQueue = SimpleQueue[Callable[[], None] | None]
"""The jobs that wait for a worker thread. None tells the thread to end."""

BUSY_SECONDS = 30.0
"""How long a write waits for another process to finish its own."""

_BUSY_RETRY_SECONDS = 0.01
_PRIVATE_FOLDER_MODE = 0o700
_PRIVATE_FILE_MODE = 0o600
_MAX_TRANSLATED_STATEMENTS = 256

_all_databases: "weakref.WeakSet[Sqlite]" = weakref.WeakSet()
"""Every database of this process, so that all can be closed before a fork and at exit."""
_paused_databases: "list[Sqlite]" = []
_module_lock = threading.Lock()
"""Guards the two collections above, and the start of worker threads."""
_file_creation_lock = threading.Lock()


class Sqlite(Database):
    """A database file, which threads and processes on one machine can share."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._connection: sqlite3.Connection | None = None
        self._connection_lock = threading.Lock()
        self._jobs: JobQueue | None = None
        with _module_lock:
            _all_databases.add(self)

    async def close(self) -> None:
        if self._jobs is not None:
            await self._run_on_worker(self._disconnect)

    async def _run(self, work: Work[T], mode: Mode) -> T:
        running = self._run_on_worker(lambda: self._run_transaction(work, mode))
        return await translate_errors(running, (sqlite3.Error, OSError), f"SQLite at {self._path}")

    async def _run_on_worker(self, function: Callable[[], T]) -> T:
        """Call a function on the worker thread, and return its result or raise its error."""
        finished = asyncio.get_running_loop().create_future()
        results: list[T] = []
        errors: list[BaseException] = []

        def job() -> None:
            try:
                with self._connection_lock:
                    results.append(function())
            except BaseException as error:
                errors.append(error)
            wake(finished)

        try:
            jobs = self._jobs or self._start_worker()
        except RuntimeError:  # Python 3.12 starts no thread once the program is ending, but the ledger must be written.
            job()
        else:
            jobs.put(job)
        await finished
        if errors:
            raise errors.pop()
        return results[0]

    def _start_worker(self) -> JobQueue:
        """Start the worker thread, which ends when this object is freed, and return its queue.

        A `ThreadPoolExecutor` would refuse work once the main thread has ended, when other threads may still need it.
        """
        with _module_lock:
            if self._jobs is None:
                jobs = JobQueue()
                threading.Thread(target=_run_jobs, args=(jobs,), name="segue-sqlite", daemon=True).start()
                self._jobs = jobs
                stop_worker = weakref.finalize(self, jobs.put, None)
                stop_worker.atexit = False
            return self._jobs

    def _run_transaction(self, work: Work[T], mode: Mode) -> T:
        """Run `work` and commit it, or roll it back if it fails. Only the worker thread calls this."""
        if self._connection is None:
            self._connection = _connect(self._path)
        connection = self._connection
        with connection:
            if mode == "read":
                connection.execute("BEGIN")
            elif mode != "statement":
                # Take the write lock now. A transaction that asks for it later fails at once if another has it.
                connection.execute("BEGIN IMMEDIATE")
            return _run_without_loop(work(_SqliteTransaction(connection)))

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _pause(self) -> None:
        """Wait for the running transaction, close the connection, and keep it closed until `_resume`."""
        self._connection_lock.acquire()
        _paused_databases.append(self)
        self._disconnect()

    def _resume(self, *, in_forked_child: bool) -> None:
        if in_forked_child:
            self._jobs = None  # A fork does not copy threads, so the child must start its own worker.
        self._connection_lock.release()


class _SqliteTransaction:
    """A `Transaction` on a SQLite connection. Its methods block the worker thread, and never suspend."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    async def execute(self, sql: str, *args: object) -> int:
        cursor = self._connection.execute(_translate_sql(sql), args)
        return max(cursor.rowcount, 0)  # The count is -1 for statements such as CREATE TABLE.

    async def executemany(self, sql: str, rows: Sequence[Row]) -> None:
        self._connection.executemany(_translate_sql(sql), rows)

    async def fetch(self, sql: str, *args: object) -> Sequence[Row]:
        return self._connection.execute(_translate_sql(sql), args).fetchall()

    async def fetch_pages(self, sql: str, *args: object) -> AsyncIterator[Sequence[Row]]:
        cursor = self._connection.execute(_translate_sql(sql), args)
        while page := cursor.fetchmany(PAGE_SIZE):
            yield page


@functools.lru_cache(maxsize=_MAX_TRANSLATED_STATEMENTS)
def _translate_sql(sql: str) -> str:
    """Rewrite `$1` and `$now` in SQLite's dialect."""
    with_parameters = re.sub(r"\$(?=\d)", "?", sql)
    return with_parameters.replace("$now", "segue_now()")


def _run_without_loop(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never suspends. Its first step takes it to its end."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    coroutine.close()
    raise RuntimeError("A transaction may await nothing but its own statements.")


def _run_jobs(jobs: JobQueue) -> None:
    """Run the worker thread's jobs in order, until told to end."""
    while job := jobs.get():
        job()
        del job  # A job refers to its database, and this thread ends only when the database is freed.


def _connect(path: Path) -> sqlite3.Connection:
    """Open the database, after creating its file if there is none."""
    _create_private_file(path)
    connection = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    connection.create_function("segue_now", 0, time.time)
    try:
        _enable_write_ahead_log(connection)
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _create_private_file(path: Path) -> None:
    """Create an empty file that only this user can read, unless the file exists.

    Closing any descriptor of a file drops all of the process's locks on it. So this never opens a file that exists.
    """
    path.parent.mkdir(mode=_PRIVATE_FOLDER_MODE, parents=True, exist_ok=True)
    with _file_creation_lock, contextlib.suppress(FileExistsError):
        descriptor = os.open(path.resolve(), os.O_CREAT | os.O_EXCL, _PRIVATE_FILE_MODE)
        os.close(descriptor)


def _enable_write_ahead_log(connection: sqlite3.Connection) -> None:
    """Switch to the write-ahead log, and retry while the database is busy.

    SQLite ignores its own busy timeout when several processes make this switch at once.
    """
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
            return
        except sqlite3.Error as error:
            is_busy = error.sqlite_errorname.startswith("SQLITE_BUSY")
            if not is_busy or time.monotonic() > deadline:
                raise
        time.sleep(_BUSY_RETRY_SECONDS)


def _pause_all() -> None:
    """Close every connection, and keep them closed until `_resume_all`.

    A forked child that inherits an open connection believes that it holds the parent's locks, even through a new
    connection. The process that closes first would then delete the write-ahead log while the other still uses it.
    """
    _module_lock.acquire()
    for database in list(_all_databases):
        database._pause()


def _resume_all(*, in_forked_child: bool = False) -> None:
    while _paused_databases:
        _paused_databases.pop()._resume(in_forked_child=in_forked_child)
    _module_lock.release()


@atexit.register
def _close_all() -> None:
    """Close every connection. That moves the write-ahead log into the database, so the one file is a whole copy."""
    _pause_all()
    _resume_all()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_pause_all,
        after_in_parent=_resume_all,
        after_in_child=lambda: _resume_all(in_forked_child=True),
    )

"""The output file of `segue batch`, which is also its record of what is finished."""

import contextlib
import os
import shutil
import sqlite3
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct

from segue.core.errors import InputError

_OPENING = b'{"line":'


class _Result(Struct):
    line: int
    digest: str
    error: str | None = None


class Results:
    """What an earlier run left in the file. Reading changes nothing."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._finished = sqlite3.connect("")  # A temporary database spills to disk, so memory stays flat.
        self._finished.execute("CREATE TABLE finished (line INTEGER PRIMARY KEY, digest TEXT)")
        self._untidy = False
        self._stack = contextlib.ExitStack()
        self._stack.callback(self._finished.close)
        self.count = 0

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        """Hold the file against other runs, and read it."""
        with self._stack:
            if self._path:
                self._file = self._held(self._path, "a+b")
                rows = ((result.line, result.digest) for result, _ in self._successes())
                self.count = self._finished.executemany("INSERT OR IGNORE INTO finished VALUES (?, ?)", rows).rowcount
            yield

    def digest(self, line: int) -> str | None:
        """The digest of the request that a line held when it was answered, or None if it has no answer."""
        row = self._finished.execute("SELECT digest FROM finished WHERE line = ?", (line,)).fetchone()
        return row[0] if row else None

    def writer(self) -> BinaryIO:
        """The file to append to, rid of failures and of a torn last line, so that each line has one result."""
        if self._path is None:
            return sys.stdout.buffer
        if self._untidy:
            spare = self._path.with_name(f".{self._path.name}.tidy")
            tidy = self._held(spare, "wb")
            shutil.copymode(self._path, spare)
            tidy.writelines(raw for _, raw in self._successes())
            tidy.flush()
            os.fsync(tidy.fileno())
            if sys.platform == "win32":  # It cannot rename a file that is open.
                tidy.close()
                self._file.close()
            os.replace(spare, self._path)
            self._file = self._held(self._path, "ab") if tidy.closed else tidy
        return self._file

    def _held(self, path: Path, mode: str) -> BinaryIO:
        file: BinaryIO = self._stack.enter_context(open(path, mode))  # type: ignore[assignment]  # noqa: SIM115
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"Another batch is writing to {self._path}. Wait for it, or change -o.") from None
        return file

    def _successes(self) -> Iterator[tuple[_Result, bytes]]:
        self._file.seek(0)
        for number, raw in enumerate(self._file, 1):
            whole = raw.endswith(b"\n")
            try:
                result = msgspec.json.decode(raw, type=_Result)
            except (msgspec.DecodeError, UnicodeDecodeError):
                if raw.strip() and (whole or not _OPENING.startswith(raw[: len(_OPENING)])):
                    raise InputError(
                        f"Line {number} of {self._path} is not a batch's result. Choose another file with -o."
                    ) from None
                self._untidy = True
                continue
            self._untidy |= result.error is not None or not whole
            if result.error is None:
                yield result, raw if whole else raw + b"\n"

"""The output file of a batch, which is also its record of the lines that are answered."""

import contextlib
import os
import shutil
import sqlite3
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Literal

import msgspec
from msgspec import Struct

from segue.core.errors import InputError

_ROW_START = b'{"line":'


class _StoredRow(Struct):
    """The fields of a row that are needed to resume a run."""

    line: int
    digest: str
    error: str | None = None


@contextlib.contextmanager
def open_output_file(path: Path | None) -> Iterator["OutputFile"]:
    """Lock an output file against other runs, and read what an earlier run left in it. None stands for stdout.

    Raises:
        InputError: Another run is using the file, or the file holds something other than a batch's results.
    """
    with contextlib.ExitStack() as resources:
        yield OutputFile(path, resources)


class OutputFile:
    """An open output file. Its content does not change until `prepare_for_writing` is called.

    Attributes:
        path: Where the file is, or None for stdout.
        answered_count: How many lines an earlier run has answered.
    """

    def __init__(self, path: Path | None, resources: contextlib.ExitStack) -> None:
        self.path = path
        self.answered_count = 0
        self._resources = resources
        self._needs_cleanup = False

        # An empty name gives a temporary database. It spills to disk, so memory stays flat however long the file is.
        self._index = sqlite3.connect("")
        resources.callback(self._index.close)
        self._index.execute("CREATE TABLE answered (line INTEGER PRIMARY KEY, digest TEXT)")

        if path is None:
            self._file = sys.stdout.buffer
        else:
            self._file = self._open_locked(path, "a+b")
            entries = ((row.line, row.digest) for row, _ in self._read_answers())
            cursor = self._index.executemany("INSERT OR IGNORE INTO answered VALUES (?, ?)", entries)
            self.answered_count = cursor.rowcount

    def find_digest(self, line_number: int) -> str | None:
        """Return the digest that an input line had when it was answered, or None if it has no answer."""
        found = self._index.execute("SELECT digest FROM answered WHERE line = ?", (line_number,)).fetchone()
        return found[0] if found else None

    def prepare_for_writing(self) -> BinaryIO:
        """Return the file to append to. Failures and a half-written row are removed, so each line gets one result."""
        if self.path is not None and self._needs_cleanup:
            self._keep_only_answers(self.path)
        return self._file

    def _keep_only_answers(self, path: Path) -> None:
        """Copy the answers to a new file, which then replaces the old one. A crash on the way loses nothing."""
        copy_path = path.with_name(f".{path.name}.tidy")
        copy = self._open_locked(copy_path, "wb")
        shutil.copymode(path, copy_path)
        copy.writelines(raw_row for _, raw_row in self._read_answers())
        copy.flush()
        os.fsync(copy.fileno())
        if sys.platform == "win32":
            # Windows cannot rename a file that is open.
            copy.close()
            self._file.close()
            os.replace(copy_path, path)
            self._file = self._open_locked(path, "ab")
        else:
            os.replace(copy_path, path)
            self._file = copy

    def _open_locked(self, path: Path, mode: Literal["a+b", "ab", "wb"]) -> BinaryIO:
        """Open a file for the rest of the run, and lock it. Windows has no `flock`, so there it is not locked."""
        file: BinaryIO = self._resources.enter_context(path.open(mode))
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"Another batch is writing to {self.path}. Wait for it, or change -o.") from None
        return file

    def _read_answers(self) -> Iterator[tuple[_StoredRow, bytes]]:
        """Yield each successful row with its bytes, and note whether the file holds anything else."""
        self._file.seek(0)
        for number, raw_row in enumerate(self._file, 1):
            row = self._decode_row(number, raw_row)
            if row is None or row.error is not None:
                self._needs_cleanup = True
            elif raw_row.endswith(b"\n"):
                yield row, raw_row
            else:
                self._needs_cleanup = True
                yield row, raw_row + b"\n"

    def _decode_row(self, number: int, raw_row: bytes) -> _StoredRow | None:
        """Decode a row. Return None for an empty line, or for a last row that a killed run left half written."""
        try:
            return msgspec.json.decode(raw_row, type=_StoredRow)
        except (msgspec.DecodeError, UnicodeDecodeError):
            starts_like_row = _ROW_START.startswith(raw_row[: len(_ROW_START)])
            is_half_written = starts_like_row and not raw_row.endswith(b"\n")
            if is_half_written or not raw_row.strip():
                return None
            raise InputError(
                f"Line {number} of {self.path} is not a batch's result. Choose another file with -o."
            ) from None

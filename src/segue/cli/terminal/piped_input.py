"""Reads the text on stdin, without waiting forever for a stdin that another program has only left open."""

import contextlib
import os
import select
import stat
import sys
from pathlib import Path

from segue.cli.terminal.standard_streams import print_notice
from segue.core.errors import InputError

_SILENCE_SECONDS = 2.0
"""If nothing arrives for this long, stdin may be one that nobody will ever write to."""


def read_piped_text(*, required: bool) -> str:
    """Read all of stdin. If the text is not required and there seems to be none, return an empty string.

    A pipeline is waited for however slow it is, because an answer without its text would be wrong.

    Raises:
        InputError: The input is binary.
    """
    if sys.stdin.isatty():
        if not required:
            return ""
        print_notice("Type the question, then Ctrl-D on a line of its own.")
    elif not required and _stays_silent():
        if _is_left_open():
            print_notice("Nothing came on stdin, so it is left out. Add - to the prompt to wait for it.")
            return ""
        print_notice("Waiting for the text on stdin. If there is none, add < /dev/null.")
    text = sys.stdin.read()
    if "\0" in text:
        raise InputError("The piped input is not UTF-8 text. Attach a picture, a PDF or a recording with -f FILE.")
    return text


def _stays_silent() -> bool:
    """Wait a short time for input, and tell whether none came. On Windows, `select` cannot wait for a pipe."""
    if sys.platform == "win32":
        return False
    readable, _, _ = select.select([sys.stdin], [], [], _SILENCE_SECONDS)
    return not readable


def _is_left_open() -> bool:
    """Tell whether stdin comes from a program that started this one, and not from an earlier command of a pipeline."""
    stdin_status = os.fstat(sys.stdin.fileno())
    if not stat.S_ISFIFO(stdin_status.st_mode):
        # Node gives its child processes a socket, not a pipe.
        return True
    # Only Linux shows who holds the writing end of a pipe. Elsewhere there is no /proc.
    with contextlib.suppress(OSError):
        ancestor = os.getppid()
        while ancestor:
            if _can_write_to_pipe(ancestor, stdin_status.st_ino):
                return True
            ancestor = _read_parent_pid(ancestor)
    return False


def _can_write_to_pipe(pid: int, pipe_inode: int) -> bool:
    """Tell whether a process holds the writing end of a pipe."""
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        # The process may close a descriptor at any moment.
        with contextlib.suppress(OSError):
            is_same_pipe = os.readlink(descriptor) == f"pipe:[{pipe_inode}]"
            if is_same_pipe and descriptor.lstat().st_mode & stat.S_IWUSR:
                return True
    return False


def _read_parent_pid(pid: int) -> int:
    """Read the id of a process's parent. It is 0 for the first process."""
    # The file reads `pid (name) state parent ...`, and the name may hold spaces and brackets.
    after_name = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2]
    _state, parent_pid, *_ = after_name.split()
    return int(parent_pid)

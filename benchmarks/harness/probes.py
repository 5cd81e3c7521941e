"""Facts about a running process, read from Linux's /proc."""

import contextlib
import os
from pathlib import Path

MEGABYTE = 2**20

_INODE_COLUMN = 6
"""The position of a socket's inode in a line of /proc/net/unix."""


def read_resident_mb(pid: int | str = "self") -> float:
    """Return a process's resident memory in MB."""
    resident_pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return resident_pages * os.sysconf("SC_PAGE_SIZE") / MEGABYTE


def count_network_sockets() -> int:
    """Count this process's open network sockets.

    An event loop wakes itself through a pair of Unix sockets, so Unix sockets do not count.
    """
    unix_lines = Path("/proc/self/net/unix").read_text().splitlines()
    unix_sockets = {f"socket:[{line.split()[_INODE_COLUMN]}]" for line in unix_lines}
    count = 0
    for descriptor in os.listdir("/proc/self/fd"):
        # The descriptor that listed the folder is closed by now.
        with contextlib.suppress(FileNotFoundError):
            target = os.readlink(f"/proc/self/fd/{descriptor}")
            if target.startswith("socket:") and target not in unix_sockets:
                count += 1
    return count


def read_seconds_waiting_for_core() -> float:
    """Return how long this process's threads have been ready to run, but had no core."""
    nanoseconds = 0
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(FileNotFoundError):
            fields = Path(f"/proc/self/task/{thread}/schedstat").read_text().split()
            nanoseconds += int(fields[1])
    return nanoseconds / 1e9

"""What a process can tell about itself."""

import contextlib
import os


def resident(pid: int | str = "self") -> float:
    """Resident memory in MB."""
    with open(f"/proc/{pid}/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def sockets() -> int:
    """Open network sockets. An event loop wakes itself through a pair of Unix sockets, which do not count."""
    with open("/proc/self/net/unix") as file:
        local = {f"socket:[{line.split()[6]}]" for line in file}
    count = 0
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(FileNotFoundError):  # The listing's own descriptor is closed by now.
            count += (link := os.readlink(f"/proc/self/fd/{name}")).startswith("socket:") and link not in local
    return count


def starved() -> float:
    """Seconds for which the process's threads have been ready to run, but had no core."""
    nanoseconds = 0
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(FileNotFoundError), open(f"/proc/self/task/{thread}/schedstat") as file:
            nanoseconds += int(file.read().split()[1])
    return nanoseconds / 1e9

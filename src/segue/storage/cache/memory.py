"""A cache in this process's memory."""

import threading
import time
from collections import OrderedDict
from typing import NamedTuple

_MAX_BYTES = 64 * 1024 * 1024


class _Entry(NamedTuple):
    data: bytes
    expires: float
    """A time on the monotonic clock."""


class MemoryCache:
    """A `Cache` of bounded size. When it is full, it drops the entries that were written first."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        self._total_bytes = 0

    async def get(self, key: str) -> bytes | None:
        entry = self._entries.get(key)
        if entry is None or entry.expires <= time.monotonic():
            return None
        return entry.data

    async def put(self, key: str, data: bytes, seconds: float) -> None:
        with self._lock:
            self._remove(key)
            self._entries[key] = _Entry(data, time.monotonic() + seconds)
            self._total_bytes += len(data)
            self._evict()

    def _remove(self, key: str) -> None:
        entry = self._entries.pop(key, None)
        if entry is not None:
            self._total_bytes -= len(entry.data)

    def _evict(self) -> None:
        """Drop the oldest entry for as long as it has expired or the cache is too large."""
        while self._entries:
            key, oldest = next(iter(self._entries.items()))
            if self._total_bytes <= _MAX_BYTES and oldest.expires > time.monotonic():
                return
            self._remove(key)

"""Bytes that are kept for a while under a key, in memory or in Redis."""

import contextlib
import threading
import time
from collections import OrderedDict
from typing import TYPE_CHECKING, Protocol

from segue.core.errors import StoreError

if TYPE_CHECKING:
    from segue.storage.redis import RedisConnection

_MOST_BYTES = 64 << 20


class Cache(Protocol):
    """A cache never fails: one that cannot be reached only misses."""

    async def get(self, key: str) -> bytes | None:
        """Return what is kept under a key, unless it has expired."""

    async def put(self, key: str, data: bytes, seconds: float) -> None:
        """Keep data for so many seconds."""


class MemoryCache:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: OrderedDict[str, tuple[float, bytes]] = OrderedDict()
        self._bytes = 0

    async def get(self, key: str) -> bytes | None:
        kept = self._kept.get(key)
        return kept[1] if kept and kept[0] > time.monotonic() else None

    async def put(self, key: str, data: bytes, seconds: float) -> None:
        with self._lock:
            self._bytes += len(data) - len(self._kept.pop(key, (0, b""))[1])
            self._kept[key] = (time.monotonic() + seconds, data)
            while self._kept and (self._bytes > _MOST_BYTES or next(iter(self._kept.values()))[0] <= time.monotonic()):
                self._bytes -= len(self._kept.popitem(last=False)[1][1])


class RedisCache:
    def __init__(self, redis: "RedisConnection") -> None:
        self._redis = redis

    async def get(self, key: str) -> bytes | None:
        data: bytes | None = None
        with contextlib.suppress(StoreError):
            data = await self._redis.command("GET", key, seconds=1)
        return data

    async def put(self, key: str, data: bytes, seconds: float) -> None:
        with contextlib.suppress(StoreError):
            await self._redis.command("SET", key, data, "PX", max(int(seconds * 1000), 1), seconds=1)

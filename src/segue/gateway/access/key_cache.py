"""A short-lived cache of what the store says about keys. It also lets known callers in while the store is down."""

import asyncio
import functools
import time
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Generic, TypeVar

from msgspec import Struct

from segue.core.errors import StoreError
from segue.gateway.errors import HttpError
from segue.gateway.keys import KEY_CACHE_SECONDS

T = TypeVar("T")

_STORE_TIMEOUT = 2.0
"""The seconds to wait for the store before using its last answer. That answer is then used for as long again."""


class _Entry(Struct, Generic[T]):
    value: T
    expires_at: float


class KeyCache(Generic[T]):
    """Caches the answers of a function that reads the store.

    An answer of None is not cached. So wrong secrets take no memory, and the cache is bounded by the number of keys.
    """

    def __init__(self, read_store: Callable[[str], Awaitable[T | None]]) -> None:
        self._read_store = read_store
        self._entries: dict[str, _Entry[T]] = {}
        self._running_reads: dict[str, asyncio.Task[T | None]] = {}

    async def get(self, name: str) -> T | None:
        """Return the answer for a name. If the store does not answer, return its last answer.

        Raises:
            HttpError: The store does not answer, and has never answered for this name.
        """
        entry = self._entries.get(name)
        if entry and entry.expires_at > time.monotonic():
            return entry.value
        try:
            async with asyncio.timeout(_STORE_TIMEOUT if entry else None):
                return await asyncio.shield(self._start_read(name))
        except (StoreError, TimeoutError):
            if entry is None:
                # The store's own error names its address, which a stranger must not see.
                message = "The gateway cannot reach its store to check the key."
                raise HttpError(HTTPStatus.SERVICE_UNAVAILABLE, "store", message) from None
            self._entries[name] = _Entry(entry.value, time.monotonic() + _STORE_TIMEOUT)
            return entry.value

    def _start_read(self, name: str) -> asyncio.Task[T | None]:
        """Start reading the store. Requests that come at the same time share one read."""
        task = self._running_reads.get(name)
        if task is None:
            task = asyncio.create_task(self._read_and_cache(name))
            task.add_done_callback(functools.partial(self._forget_read, name))
            self._running_reads[name] = task
        return task

    async def _read_and_cache(self, name: str) -> T | None:
        # The time counts from before the read, because the store may change while the answer is on its way.
        expires_at = time.monotonic() + KEY_CACHE_SECONDS
        value = await self._read_store(name)
        if value is not None:
            self._entries[name] = _Entry(value, expires_at)
        return value

    def _forget_read(self, name: str, task: asyncio.Task[T | None]) -> None:
        del self._running_reads[name]
        if not task.cancelled():
            task.exception()  # If every request has stopped waiting, asyncio would log the error as never retrieved.

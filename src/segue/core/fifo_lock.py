"""Waiting in turn, across threads and event loops."""

import asyncio
import contextlib
import threading
from collections import OrderedDict
from collections.abc import AsyncIterator

from segue.core.bridge import wake


class FifoLock:
    """A first-come, first-served lock. A waiter that is cancelled simply leaves the line."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiters: OrderedDict[asyncio.Future[None], None] = OrderedDict()

    def __len__(self) -> int:
        """How many are in line, with the one whose turn it is."""
        return len(self._waiters)

    @contextlib.asynccontextmanager
    async def hold(self) -> AsyncIterator[None]:
        place = asyncio.get_running_loop().create_future()
        with self._lock:
            self._waiters[place] = None
            first = len(self._waiters) == 1
        try:
            if not first:
                await place
            yield
        finally:
            with self._lock:
                led = next(iter(self._waiters)) is place
                del self._waiters[place]
                if led and self._waiters:
                    wake(next(iter(self._waiters)))

"""A fair lock that works across threads and event loops."""

import asyncio
import contextlib
import threading
from collections import OrderedDict
from collections.abc import AsyncIterator

from segue.core.bridge import wake


class FifoLock:
    """A first-come, first-served lock. A waiter that is cancelled simply leaves the queue."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._queue: OrderedDict[asyncio.Future[None], None] = OrderedDict()
        """The holder, then the waiters."""

    def __len__(self) -> int:
        """Count the waiters, with the holder."""
        return len(self._queue)

    @contextlib.asynccontextmanager
    async def hold(self) -> AsyncIterator[None]:
        """Wait for the lock, and hold it for the block."""
        waiter = asyncio.get_running_loop().create_future()
        with self._lock:
            self._queue[waiter] = None
            is_first = len(self._queue) == 1
        try:
            if not is_first:
                await waiter
            yield
        finally:
            with self._lock:
                was_holder = next(iter(self._queue)) is waiter
                del self._queue[waiter]
                if was_holder and self._queue:
                    wake(next(iter(self._queue)))

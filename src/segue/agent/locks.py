"""One turn at a time in each session: by a queue within this process, and by a lease in the store among processes."""

import asyncio
import contextlib
import os
import random
import threading
import weakref
from collections.abc import AsyncIterator
from contextvars import ContextVar

from segue.config.settings import Sessions
from segue.core.bridge import cancel_and_wait
from segue.core.errors import SessionError, StoreError
from segue.core.fifo_lock import FifoLock
from segue.storage import Store

_LEASE_POLL = (0.005, 0.05)
"""The shortest and the longest pause, in seconds, before asking again for a lease that another process holds."""

_enclosing_holders: ContextVar[tuple[str, ...]] = ContextVar("segue_lock_holders", default=())
"""The holders of the locks that the present code runs inside, as a tool does."""


class SessionLocks:
    """The locks of the sessions in one store."""

    def __init__(self, store: Store, settings: Sessions) -> None:
        self._store = store
        self._settings = settings
        self._lock = threading.Lock()
        self._reset_for_process()

    def _reset_for_process(self) -> None:
        self._pid = os.getpid()
        self._queues: weakref.WeakValueDictionary[str, FifoLock] = weakref.WeakValueDictionary()
        self._holders: dict[str, str] = {}

    @contextlib.asynccontextmanager
    async def hold(self, id: str) -> AsyncIterator[None]:
        """Have a session to ourselves for the block.

        Raises:
            SessionError: It stayed busy for too long, or the present code runs inside the turn that holds it.
        """
        if self._holders.get(id) in _enclosing_holders.get():
            raise SessionError(
                f"The session {id} was used from inside its own turn, as by a tool. Use a fork or another session."
            )
        holder = os.urandom(8).hex()
        seconds = self._settings.lock_timeout
        async with contextlib.AsyncExitStack() as cleanup:
            try:
                async with asyncio.timeout(seconds):
                    await cleanup.enter_async_context(self._get_queue(id).hold())
                    cleanup.push_async_callback(self._release_lease, id, holder)
                    while not await self._store.lease(id, holder, self._settings.lease):
                        await asyncio.sleep(random.uniform(*_LEASE_POLL))
            except TimeoutError:
                raise SessionError(
                    f"The session {id} has been busy for {seconds:g} s (sessions.lock_timeout)."
                ) from None
            self._holders[id] = holder
            cleanup.callback(self._holders.pop, id, None)
            token = _enclosing_holders.set((*_enclosing_holders.get(), holder))
            cleanup.callback(_enclosing_holders.reset, token)
            renewal = asyncio.create_task(self._keep_renewing(id, holder))
            cleanup.push_async_callback(cancel_and_wait, renewal)
            yield

    def _get_queue(self, id: str) -> FifoLock:
        with self._lock:
            if self._pid != os.getpid():  # After a fork, the parent's turns will never end in this process.
                self._reset_for_process()
            return self._queues.setdefault(id, FifoLock())

    async def _keep_renewing(self, id: str, holder: str) -> None:
        while True:
            await asyncio.sleep(self._settings.lease / 3)
            with contextlib.suppress(StoreError):  # If the lease is lost, the next append is refused and says so.
                await self._store.lease(id, holder, self._settings.lease)

    async def _release_lease(self, id: str, holder: str) -> None:
        with contextlib.suppress(StoreError):  # The lease runs out by itself.
            await self._store.release(id, holder)

"""A client's hold on its store: whose turn it is in each session, and the histories that are already loaded."""

import asyncio
import contextlib
import contextvars
import os
import random
import threading
import weakref
from collections import OrderedDict
from collections.abc import AsyncIterator

from msgspec import Struct

from segue.config.settings import Sessions
from segue.core.bridge import cancel_and_wait
from segue.core.errors import SessionError, StoreError
from segue.core.fifo_lock import FifoLock
from segue.core.messages import Message
from segue.handoff.recall.index import Index
from segue.storage import Head, Store

_LOADED = 200_000
"""Messages kept in memory over all sessions, so that a session that is opened for each turn reads only what is new."""
_SESSIONS = 256

_turns: contextvars.ContextVar[tuple[str, ...]] = contextvars.ContextVar("segue_turns", default=())
"""The holders of the turns that the present code runs inside."""


class SessionSnapshot(Struct):
    """A session as it was last read or written. `messages` is replaced, never changed."""

    head: Head
    messages: list[Message]
    index: Index


class SessionRepository:
    def __init__(self, store: Store, settings: Sessions) -> None:
        self.store, self._settings = store, settings
        self._lock = threading.Lock()
        self._loaded: OrderedDict[str, SessionSnapshot] = OrderedDict()
        self._count = 0
        self._lines: weakref.WeakValueDictionary[str, FifoLock] = weakref.WeakValueDictionary()
        self._holders: dict[str, str] = {}
        self._pid = os.getpid()

    async def read(self, id: str) -> SessionSnapshot | None:
        """A session as it is now."""
        known = self._loaded.get(id)
        found = await (self.store.read(id, known.head.epoch, len(known.messages)) if known else self.store.read(id))
        if found is None:
            return None
        head, messages = found
        if known and known.head.epoch == head.epoch:
            return self.keep(
                SessionSnapshot(head, known.messages + messages if messages else known.messages, known.index)
            )
        return self.keep(SessionSnapshot(head, messages, Index()))

    def keep(self, loaded: SessionSnapshot) -> SessionSnapshot:
        with self._lock:
            before = self._loaded.pop(loaded.head.id, None)
            self._count += len(loaded.messages) - (len(before.messages) if before else 0)
            self._loaded[loaded.head.id] = loaded
            while len(self._loaded) > _SESSIONS or (self._count > _LOADED and len(self._loaded) > 1):
                self._count -= len(self._loaded.popitem(last=False)[1].messages)
        return loaded

    @contextlib.asynccontextmanager
    async def turn(self, id: str) -> AsyncIterator[None]:
        """Have a session to ourselves: in order within this process, and by a renewed lease among processes."""
        if self._holders.get(id) in _turns.get():
            raise SessionError(
                f"The session {id} was used from inside its own turn, as by a tool. Use a fork or another session."
            )
        with self._lock:
            if self._pid != os.getpid():  # The parent's turns will never end in this process.
                self._pid, self._lines, self._holders = os.getpid(), weakref.WeakValueDictionary(), {}
            line = self._lines.setdefault(id, FifoLock())
        holder, seconds = os.urandom(8).hex(), self._settings.lock_timeout
        async with contextlib.AsyncExitStack() as held:
            try:
                async with asyncio.timeout(seconds):
                    await held.enter_async_context(line.hold())
                    held.push_async_callback(self._release, id, holder)
                    while not await self.store.lease(id, holder, self._settings.lease):
                        await asyncio.sleep(random.uniform(0.005, 0.05))
            except TimeoutError:
                raise SessionError(
                    f"The session {id} has been busy for {seconds:g} s (sessions.lock_timeout)."
                ) from None
            self._holders[id] = holder
            held.callback(self._holders.pop, id, None)
            held.callback(_turns.reset, _turns.set((*_turns.get(), holder)))
            held.push_async_callback(cancel_and_wait, asyncio.create_task(self._renew(id, holder)))
            yield

    async def _renew(self, id: str, holder: str) -> None:
        while True:
            await asyncio.sleep(self._settings.lease / 3)
            with contextlib.suppress(StoreError):  # If the lease is lost, the conditional append says so.
                await self.store.lease(id, holder, self._settings.lease)

    async def _release(self, id: str, holder: str) -> None:
        with contextlib.suppress(StoreError):  # The lease runs out by itself.
            await self.store.release(id, holder)

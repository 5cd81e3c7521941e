"""Sessions in this process's memory."""

import logging
import math
import os
import threading
import time
from collections import OrderedDict
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from segue.core.json import Json
from segue.core.messages import Message
from segue.storage.paging import map_in_pages
from segue.storage.sessions.encoding import EncodedFields, decode_fields, encode_fields, generate_epoch
from segue.storage.sessions.protocol import Head, sort_newest_first

log = logging.getLogger("segue")

# One lock guards every memory store. A fork waits for it, so the child never inherits a store that is half written.
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class _Lease(NamedTuple):
    holder: str
    expires: float
    """A time on the monotonic clock."""


# A session is in no reference cycle. With `gc=False`, a large store makes garbage collections pause for less time.
class _StoredSession(Struct, gc=False):
    """One session. Its fields are kept encoded, so that no caller shares a mutable value with the store."""

    bare_head: Head
    """The head without its fields."""
    fields: EncodedFields
    messages: list[Message] = []

    def finish_write(self, fields: EncodedFields) -> None:
        """Set fields, and bring the head's length and time up to date."""
        self.fields.update(fields)
        self.bare_head = replace(self.bare_head, length=len(self.messages), updated=time.time())

    def build_head(self) -> Head:
        """Build the head, with a new copy of the fields."""
        return replace(self.bare_head, fields=decode_fields(self.fields))


class MemoryStore:
    """A `Store` that ends with the process.

    It can limit the number of sessions, and the number of messages in all sessions together. Above a limit it evicts
    the sessions that were least recently used.
    """

    def __init__(self, max_sessions: float = math.inf, max_messages: float = math.inf) -> None:
        self._max_sessions = max_sessions
        self._max_messages = max_messages
        self._sessions: OrderedDict[str, _StoredSession] = OrderedDict()  # The least recently used is first.
        self._leases: dict[str, _Lease] = {}
        self._message_count = 0

    async def create(self, id: str, user: str | None, fields: Json) -> Head:
        with _lock:
            session = self._use_session(id)
            if session is None:
                now = time.time()
                head = Head(id=id, epoch=generate_epoch(), created=now, updated=now, user=user)
                session = _StoredSession(head, encode_fields(fields))
                self._sessions[id] = session
                self._evict(keep_id=id)
            return session.build_head()

    async def read(self, id: str, epoch: str = "", start: int = 0) -> tuple[Head, list[Message]] | None:
        with _lock:
            session = self._use_session(id)
            if session is None:
                return None
            first = start if session.bare_head.epoch == epoch else 0
            return session.build_head(), session.messages[first:]

    async def append(self, id: str, epoch: str, length: int, messages: list[Message], fields: Json) -> bool:
        encoded_fields = encode_fields(fields)
        with _lock:
            session = self._use_session(id)
            if session is None or session.bare_head.epoch != epoch or session.bare_head.length != length:
                return False
            session.messages.extend(messages)
            session.finish_write(encoded_fields)
            self._message_count += len(messages)
            self._evict(keep_id=id)
            return True

    async def update(self, id: str, fields: Json) -> None:
        with _lock:
            if session := self._use_session(id):
                session.finish_write(encode_fields(fields))

    async def clear(self, id: str, fields: Json) -> None:
        encoded_fields = encode_fields(fields)
        with _lock:
            if session := self._use_session(id):
                self._message_count -= len(session.messages)
                session.messages = []
                session.bare_head = replace(session.bare_head, epoch=generate_epoch())
                session.finish_write(encoded_fields)

    async def delete(self, id: str) -> bool:
        with _lock:
            return self._remove(id)

    async def heads(self, user: str | None = None) -> list[Head]:
        def build_head(session: _StoredSession) -> Head:
            with _lock:
                return session.build_head()

        with _lock:
            sessions = list(self._sessions.values())
        if user is not None:
            sessions = [session for session in sessions if session.bare_head.user == user]
        return sort_newest_first(await map_in_pages(build_head, sessions))

    async def lease(self, id: str, holder: str, seconds: float) -> bool:
        with _lock:
            if self._find_lease_holder(id) not in (None, holder):
                return False
            self._leases[id] = _Lease(holder, time.monotonic() + seconds)
            return True

    async def release(self, id: str, holder: str) -> None:
        with _lock:
            if self._find_lease_holder(id) == holder:
                del self._leases[id]

    async def close(self) -> None:
        """Do nothing. There is no connection to close, and the sessions stay."""

    def _use_session(self, id: str) -> _StoredSession | None:
        """Return a session if it exists, and mark it as the most recently used."""
        session = self._sessions.get(id)
        if session is not None:
            self._sessions.move_to_end(id)
        return session

    def _find_lease_holder(self, id: str) -> str | None:
        """Return who has a session's lease. A lease that has expired is dropped."""
        lease = self._leases.get(id)
        if lease is None:
            return None
        if lease.expires <= time.monotonic():
            del self._leases[id]
            return None
        return lease.holder

    def _remove(self, id: str) -> bool:
        session = self._sessions.pop(id, None)
        if session is None:
            return False
        self._message_count -= len(session.messages)
        return True

    def _evict(self, keep_id: str) -> None:
        """Remove sessions until the store is within its limits, or until no more may be removed."""
        while len(self._sessions) > self._max_sessions or self._message_count > self._max_messages:
            id = self._choose_session_to_evict(keep_id)
            if id is None:
                return
            self._remove(id)
            log.warning(
                "The memory store is full and evicted session %r. Raise its bounds, or set `store` to a database.", id
            )

    def _choose_session_to_evict(self, keep_id: str) -> str | None:
        """Return the id of the least recently used session that is neither leased nor the one to keep."""
        for id in self._sessions:
            if id != keep_id and self._find_lease_holder(id) is None:
                return id
        return None

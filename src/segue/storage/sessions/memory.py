"""Sessions in this process's memory."""

import logging
import os
import secrets
import threading
import time
from collections import OrderedDict

from msgspec import Struct
from msgspec.structs import replace

from segue.core.json import Json
from segue.core.messages import Message
from segue.storage.encoding import decode_fields, encode_fields
from segue.storage.sessions.protocol import Head

_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class _Session(Struct):
    head: Head
    fields: dict[bytes, bytes]
    """Encoded, so that no caller shares a mutable value with the store."""
    messages: list[Message] = []

    def write(self, fields: dict[bytes, bytes]) -> None:
        self.fields |= fields
        self.head = replace(self.head, length=len(self.messages), updated=time.time())

    def described(self) -> Head:
        return replace(self.head, fields=decode_fields(self.fields))


class MemoryStore:
    """A `Store` that ends with the process. Past a bound on sessions, or on their messages in all, it evicts."""

    def __init__(self, max_sessions: float = float("inf"), max_messages: float = float("inf")) -> None:
        self._max_sessions, self._max_messages = max_sessions, max_messages
        self._sessions: OrderedDict[str, _Session] = OrderedDict()  # The least recently used is first.
        self._leases: dict[str, tuple[str, float]] = {}
        self._message_count = 0

    async def create(self, id: str, user: str | None, fields: Json) -> Head:
        with _lock:
            session = self._use(id)
            if session is None:
                now = time.time()
                head = Head(id=id, epoch=secrets.token_hex(8), created=now, updated=now, user=user)
                session = self._sessions[id] = _Session(head, encode_fields(fields))
                self._evict(id)
            return session.described()

    async def read(self, id: str, epoch: str = "", start: int = 0) -> tuple[Head, list[Message]] | None:
        with _lock:
            session = self._use(id)
            if session is None:
                return None
            return session.described(), session.messages[start if session.head.epoch == epoch else 0 :]

    async def append(self, id: str, epoch: str, length: int, messages: list[Message], fields: Json) -> bool:
        encoded = encode_fields(fields)
        with _lock:
            session = self._use(id)
            if session is None or (session.head.epoch, session.head.length) != (epoch, length):
                return False
            session.messages += messages
            session.write(encoded)
            self._message_count += len(messages)
            self._evict(id)
            return True

    async def update(self, id: str, fields: Json) -> None:
        with _lock:
            if session := self._use(id):
                session.write(encode_fields(fields))

    async def clear(self, id: str, fields: Json) -> None:
        encoded = encode_fields(fields)
        with _lock:
            if session := self._use(id):
                self._message_count -= len(session.messages)
                session.head, session.messages = replace(session.head, epoch=secrets.token_hex(8)), []
                session.write(encoded)

    async def delete(self, id: str) -> bool:
        with _lock:
            return self._remove(id)

    async def heads(self, user: str | None = None) -> list[Head]:
        with _lock:
            heads = [session.described() for session in self._sessions.values() if user in (None, session.head.user)]
        return sorted(heads, key=lambda head: -head.updated)

    async def lease(self, id: str, holder: str, seconds: float) -> bool:
        with _lock:
            if self._holder(id) not in (None, holder):
                return False
            self._leases[id] = (holder, time.monotonic() + seconds)
            return True

    async def release(self, id: str, holder: str) -> None:
        with _lock:
            if self._holder(id) == holder:
                del self._leases[id]

    async def close(self) -> None:
        """There is nothing to close, and the sessions stay."""

    def _use(self, id: str) -> _Session | None:
        if id in self._sessions:
            self._sessions.move_to_end(id)
        return self._sessions.get(id)

    def _holder(self, id: str) -> str | None:
        holder, expires = self._leases.get(id, (None, 0.0))
        if expires > time.monotonic():
            return holder
        self._leases.pop(id, None)
        return None

    def _remove(self, id: str) -> bool:
        session = self._sessions.pop(id, None)
        self._message_count -= len(session.messages) if session else 0
        return session is not None

    def _evict(self, written: str) -> None:
        while len(self._sessions) > self._max_sessions or self._message_count > self._max_messages:
            id = next((id for id in self._sessions if id != written and self._holder(id) is None), None)
            if id is None:
                return
            self._remove(id)
            logging.getLogger("segue").warning(
                "The memory store is full and evicted session %r. Raise its bounds, or set `store` to a database.", id
            )

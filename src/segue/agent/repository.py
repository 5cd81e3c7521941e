"""Reading and writing sessions, with the histories that a client keeps in memory."""

import os
import threading
from collections import OrderedDict

from msgspec import Struct, field
from msgspec.structs import replace

from segue.agent.locks import SessionLocks
from segue.agent.state import SessionState, decode_state, encode_changes
from segue.config.settings import Sessions
from segue.core.copies import copy_messages
from segue.core.errors import SessionError
from segue.core.json import Json
from segue.core.messages import Message
from segue.core.offload import MANY_ITEMS, offload_if
from segue.handoff.window import HistoryCache
from segue.storage import Head, Store

_MAX_KEPT_SESSIONS = 256
_MAX_KEPT_MESSAGES = 200_000
"""How much is kept in memory over all sessions. The session that was used longest ago goes first."""


class SessionSnapshot(Struct, frozen=True):
    """A session as it was last read or written. Its messages are the history itself: give a user's code only copies."""

    head: Head
    state: SessionState
    messages: list[Message]
    cache: HistoryCache = field(default_factory=HistoryCache)

    @property
    def is_stored(self) -> bool:
        """Whether the session exists in the store."""
        return bool(self.head.epoch)


class SessionRepository:
    """A client's sessions. It keeps recent histories in memory, so that a turn reads only what is new."""

    def __init__(self, store: Store, settings: Sessions) -> None:
        self.store = store
        self.locks = SessionLocks(store, settings)
        self._reset_for_process()

    def _reset_for_process(self) -> None:
        """Start empty. A forked child does so too, as a thread of its parent may have held the lock."""
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._kept: OrderedDict[str, SessionSnapshot] = OrderedDict()
        self._kept_messages = 0

    async def read(self, id: str) -> SessionSnapshot | None:
        """Read a session as it is now, or return None if there is none."""
        if self._pid != os.getpid():
            self._reset_for_process()
        kept = self._kept.get(id)
        found = await (self.store.read(id, kept.head.epoch, len(kept.messages)) if kept else self.store.read(id))
        if found is None:
            return None
        head, messages = found
        state = decode_state(head.fields)
        if kept is None or kept.head.epoch != head.epoch:
            return self._keep(SessionSnapshot(head, state, messages))
        history = kept.messages + messages if messages else kept.messages
        return self._keep(SessionSnapshot(head, state, history, kept.cache))

    async def append(self, snapshot: SessionSnapshot, messages: list[Message], state: SessionState) -> SessionSnapshot:
        """Store copies of messages together with a new state, and return the session as it then is.

        Raises:
            SessionError: Somebody else has added to the session, cleared it or deleted it since the snapshot.
        """
        return await self._append(snapshot, messages, state, encode_changes(state, snapshot.state))

    async def _append(
        self, snapshot: SessionSnapshot, messages: list[Message], state: SessionState, fields: Json
    ) -> SessionSnapshot:
        head = snapshot.head
        messages = await offload_if(len(messages) > MANY_ITEMS, copy_messages, messages)
        if not await self.store.append(head.id, head.epoch, len(snapshot.messages), messages, fields):
            raise SessionError(
                f"The session {head.id} was changed or deleted during this turn. Send the message again."
            )
        history = snapshot.messages + messages
        head = replace(head, length=len(history), fields=head.fields | fields)
        return self._keep(SessionSnapshot(head, state, history, snapshot.cache))

    async def update(self, snapshot: SessionSnapshot, state: SessionState) -> bool:
        """Store the ways in which a state differs from a snapshot's, and tell whether there were any."""
        fields = encode_changes(state, snapshot.state)
        if fields:
            await self.store.update(snapshot.head.id, fields)
        return bool(fields)

    async def create_with_history(self, id: str, user: str | None, messages: list[Message], fields: Json) -> None:
        """Store a new session that already has a history, as a fork or an import does.

        The fields are stored as they are, so that any which this version does not know are kept.

        Raises:
            SessionError: There is already a session with this id.
        """
        async with self.locks.hold(id):
            if await self.read(id):
                raise SessionError(f"There is already a session {id}. Choose another id, or delete it first.")
            # What describes the messages is stored with them, so that a crash between the two steps harms nothing.
            empty = SessionSnapshot(await self.store.create(id, user, {}), SessionState(), [])
            await self._append(empty, messages, decode_state(fields), fields)

    def _keep(self, snapshot: SessionSnapshot) -> SessionSnapshot:
        with self._lock:
            if previous := self._kept.pop(snapshot.head.id, None):
                self._kept_messages -= len(previous.messages)
            while self._kept and (
                len(self._kept) >= _MAX_KEPT_SESSIONS
                or self._kept_messages + len(snapshot.messages) > _MAX_KEPT_MESSAGES
            ):
                _, oldest = self._kept.popitem(last=False)
                self._kept_messages -= len(oldest.messages)
            self._kept[snapshot.head.id] = snapshot
            self._kept_messages += len(snapshot.messages)
        return snapshot

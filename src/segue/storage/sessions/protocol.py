"""What a store of sessions must do. Implement `Store` to keep sessions in another database."""

from collections.abc import Iterable
from typing import Protocol

from msgspec import Struct

from segue.core.json import Json
from segue.core.messages import Message


# A head is in no reference cycle. With `gc=False`, a long list of heads makes garbage collections pause for less time.
class Head(Struct, frozen=True, kw_only=True, gc=False):
    """All that is stored about a session, apart from its messages. `Client.sessions` returns a list of these."""

    id: str
    """The session's id, which may be any text."""
    epoch: str
    """A random text that is not empty. The store makes a new one whenever the session is created or cleared.

    Within one epoch, messages are only ever added. So a reader that knows the epoch needs to read only the new ones.
    """
    length: int = 0
    """The number of messages, which is also the position of the next one."""
    created: float = 0.0
    """When the session was created, in seconds since 1970."""
    updated: float = 0.0
    """When the session was last created, appended to, updated or cleared, in seconds since 1970."""
    user: str | None = None
    """The user that it was created for. This never changes."""
    fields: Json = {}
    """Named JSON values, such as the model, the system prompt and the summary. A store need not know their meaning."""


class Store(Protocol):
    """Keeps sessions. To use a store of your own, implement these methods and pass it as `Client(store=...)`.

    A session is a `Head` and a list of messages. These rules hold for every method:

    - It is atomic, among all the threads and processes that share the store. Only `heads` need not be.
    - It may be called from any event loop, so keep one connection pool for each loop if your driver needs that.
    - It raises `segue.StoreError` if the database fails.
    - Setting `fields` replaces the value of each name that is given, and leaves the other names. None is a value.
    - It shares no dict with its caller: store fields as JSON, or as a deep copy.

    `segue.encode_message` turns a message into JSON bytes, and `segue.decode_message` turns those back
    into an equal message, with its pictures and signatures.

    Example:
        ```python
        from segue import decode_message, encode_message

        data = encode_message(segue.Message.of("user", "Hello"))  # Store this in `append`.
        message = decode_message(data)  # Return this from `read`.
        ```
    """

    async def create(self, id: str, user: str | None, fields: Json) -> Head:
        """Create an empty session with a new epoch, and return its head.

        If the session exists, change nothing, ignore `user` and `fields`, and return the head that it has.
        """

    async def read(self, id: str, epoch: str = "", start: int = 0) -> tuple[Head, list[Message]] | None:
        """Read a session.

        Args:
            id: The session's id.
            epoch: The epoch in which the caller last read the session, if it has.
            start: The number of messages that the caller already has from that epoch.

        Returns:
            None if there is no such session. Otherwise its head, and a new list: `messages[start:]` if the session is
            still in `epoch`, and all of its messages if it is not.
        """

    async def append(self, id: str, epoch: str, length: int, messages: list[Message], fields: Json) -> bool:
        """Add messages and set fields, unless another writer has changed the session's messages.

        Args:
            id: The session's id.
            epoch: The epoch that the session must still be in.
            length: The number of messages that it must still have.
            messages: The messages to add at its end. There may be none.
            fields: The fields to set.

        Returns:
            True once the change is durable. False, with nothing changed, if there is no such session or if its epoch
            or length differs.
        """

    async def update(self, id: str, fields: Json) -> None:
        """Set fields. Do nothing if there is no such session."""

    async def clear(self, id: str, fields: Json) -> None:
        """Remove every message, begin a new epoch and set fields. Do nothing if there is no such session."""

    async def delete(self, id: str) -> bool:
        """Remove a session with its messages and fields, but not its lease. Return whether there was such a session."""

    async def heads(self, user: str | None = None) -> list[Head]:
        """Return the head of every session, or of one user's sessions. The most recently updated comes first."""

    async def lease(self, id: str, holder: str, seconds: float) -> bool:
        """Take or renew a session's lease, which is a lock that expires. It lets one process at a time run a turn.

        The session need not exist. The other methods work whoever has the lease.

        Args:
            id: The session's id.
            holder: A text that identifies the caller.
            seconds: How long from now the lease lasts.

        Returns:
            True if `holder` now has the lease. False, without waiting, if another holder's lease has not yet expired.
        """

    async def release(self, id: str, holder: str) -> None:
        """End a session's lease, if `holder` still has it."""

    async def close(self) -> None:
        """Close the connections. A later call to any other method must open them again."""


def sort_newest_first(heads: Iterable[Head]) -> list[Head]:
    """Put heads in the order that `Store.heads` promises."""
    return sorted(heads, key=lambda head: head.updated, reverse=True)

"""What a session store must do."""

from typing import Protocol

from msgspec import Struct

from segue.core.json import Json
from segue.core.messages import Message


class Head(Struct, frozen=True, kw_only=True):
    """All that is stored about a session, apart from its messages."""

    id: str
    epoch: str
    """Random, and new whenever the session is created or cleared. Within one epoch messages are only ever added."""
    length: int = 0
    """How many messages it has, which is the sequence number of the next."""
    created: float = 0.0
    updated: float = 0.0
    user: str | None = None
    fields: Json = {}
    """Named JSON values: the model, the system prompt, the summary and so on. Each is written on its own."""


class Store(Protocol):
    """Keeps sessions. Each method is atomic, may be called from any event loop, and fails with `StoreError`."""

    async def create(self, id: str, user: str | None, fields: Json) -> Head:
        """Make the session unless it exists, and return it as it now is."""

    async def read(self, id: str, epoch: str = "", start: int = 0) -> tuple[Head, list[Message]] | None:
        """The session and its messages: from `start` on if it is still in `epoch`, else all. None if it is unknown."""

    async def append(self, id: str, epoch: str, length: int, messages: list[Message], fields: Json) -> bool:
        """Add messages and set fields, durably, if the session is still in `epoch` with `length` messages."""

    async def update(self, id: str, fields: Json) -> None:
        """Set fields and leave the others. Does nothing if the session is unknown."""

    async def clear(self, id: str, fields: Json) -> None:
        """Remove every message, set fields and begin a new epoch. Does nothing if the session is unknown."""

    async def delete(self, id: str) -> bool:
        """Remove the session, and say whether there was one."""

    async def heads(self, user: str | None = None) -> list[Head]:
        """Every session, or those of one user, the last updated first."""

    async def lease(self, id: str, holder: str, seconds: float) -> bool:
        """Take or renew the session's lease, unless another holder's is still running. The session need not exist."""

    async def release(self, id: str, holder: str) -> None:
        """End the lease, if `holder` still has it."""

    async def close(self) -> None:
        """Close connections. A later call opens them again."""

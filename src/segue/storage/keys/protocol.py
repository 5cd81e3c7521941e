"""What a table of access keys must do."""

from typing import Protocol


class KeyTable(Protocol):
    """Keeps one record for each key. A record is bytes, which the table does not read."""

    async def add(self, name: str, digest: str, record: bytes) -> bool:
        """Store a new key. Return False if the name is taken."""

    async def put(self, name: str, record: bytes) -> None:
        """Replace the record of a key that exists."""

    async def get(self, digest: str) -> bytes | None:
        """Return the record of the key whose secret has this digest, or None if there is no such key."""

    async def all(self) -> list[bytes]:
        """Return every record."""

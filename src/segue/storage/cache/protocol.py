"""What a cache must do."""

from typing import Protocol


class Cache(Protocol):
    """Keeps bytes for a limited time. It never fails: a cache that cannot be reached acts as if it were empty."""

    async def get(self, key: str) -> bytes | None:
        """Return the data that is kept under a key, or None if there is none or it has expired."""

    async def put(self, key: str, data: bytes, seconds: float) -> None:
        """Keep data under a key for this many seconds."""

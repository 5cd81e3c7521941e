"""What a store of memories must do. Implement it to keep them in another vector database."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct


class Memory(Struct, frozen=True):
    """One fact about one user."""

    id: str
    text: str
    time: float = 0.0
    score: float = 0.0
    """How well it matches a search: higher is better."""


class VectorStore(Protocol):
    """Every method is about one user, and must never touch or return another's memories.

    `model` names the embedder. Vectors have length 1, and those of different models are never compared.
    """

    async def put(self, user: str, model: str, memories: Sequence[Memory], vectors: Sequence[Sequence[float]]) -> None:
        """Add memories, in place of any with the same id."""

    async def nearest(self, user: str, model: str, vector: Sequence[float], limit: int) -> list[Memory]:
        """The memories that are closest in meaning, the best first, with their cosine similarity as `score`."""

    async def matching(self, user: str, text: str, limit: int) -> list[Memory]:
        """The memories that share the most telling words with `text`, the best first. It may always give none."""

    async def all(self, user: str, unlike: str | None = None) -> list[Memory]:
        """The user's memories, the oldest first; with `unlike`, only those that another model has embedded."""

    async def delete(self, user: str, ids: Sequence[str]) -> int:
        """Remove memories, and say how many there were."""

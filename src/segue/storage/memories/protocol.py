"""What a store of memories must do. Implement `VectorStore` to keep memories in another vector database."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct


class Memory(Struct, frozen=True):
    """One fact about one user."""

    id: str
    """Unique among one user's memories. Two users may each have a memory with the same id."""
    text: str
    """The fact, such as "Prefers tea to coffee"."""
    time: float = 0.0
    """When the fact was learned, in seconds since 1970."""
    score: float = 0.0
    """How well it matches a search: higher is better. A store does not keep this, but sets it in a search's results."""


class VectorStore(Protocol):
    """Keeps memories. To use a store of your own, implement these methods and pass it as `Client(memories=...)`.

    For each memory, a store keeps its user, `id`, `text` and `time`, one vector, and the name of the embedding model
    that made the vector. Segue makes the vectors, and scales each to length 1. These rules hold for every method:

    - It is about one user, and must never change or return another user's memories.
    - It never compares vectors of different models, which may also differ in their number of dimensions.
    - It may be called from any event loop.
    - It raises `segue.StoreError` if the database fails.
    """

    async def put(self, user: str, model: str, memories: Sequence[Memory], vectors: Sequence[Sequence[float]]) -> None:
        """Add memories. Each replaces any memory of this user that has the same id, whichever model embedded that one.

        Args:
            user: The user that the memories are about.
            model: The name of the embedding model that made the vectors.
            memories: The memories to store.
            vectors: One vector for each memory, in the same order.
        """

    async def nearest(self, user: str, model: str, vector: Sequence[float], limit: int) -> list[Memory]:
        """Search by meaning.

        Args:
            user: The user whose memories are searched.
            model: The embedding model that made `vector`. Only memories that it embedded are searched.
            vector: The vector of the text to search for.
            limit: The most memories to return.

        Returns:
            The closest memories, the best first. Each `score` is the cosine similarity, from -1 to 1.
        """

    async def matching(self, user: str, text: str, limit: int) -> list[Memory]:
        """Search by words: return at most `limit` memories that share rare words with `text`, the best first.

        Only their order matters, not their scores. A store that cannot search by words may always return an empty list.
        """

    async def all(self, user: str, unlike: str | None = None) -> list[Memory]:
        """Return a user's memories, the oldest first.

        With `unlike`, return only those that a model of another name embedded. Segue asks this before every search, to
        embed them again after a change of model, so it should be fast when there are none.
        """

    async def delete(self, user: str, ids: Sequence[str]) -> int:
        """Remove the memories with these ids, and return how many of them existed."""

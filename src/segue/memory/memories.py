"""`client.memory`: adding, searching and deleting a user's memories."""

from collections.abc import Sequence

from segue.calls.context import CallContext
from segue.calls.execute import new_context
from segue.calls.runtime import Runtime
from segue.core.bridge import sync
from segue.core.requests import BaseRequest
from segue.memory.bank import MemoryBank, require_user
from segue.storage import Memory, VectorStore


class Memories:
    """The long-term memories of a client's users.

    Each method is about one user, and has an async twin with an `a` in front. All raise `InputError` without a `user`,
    `StoreError` if the store fails, and `ConfigError` if the store cannot hold memories.

    Example:
        client.memory.add("Ada is allergic to nuts.", user="ada")
        print(client.memory.search("What may she eat?", user="ada"))
    """

    def __init__(self, runtime: Runtime, bank: MemoryBank) -> None:
        self._runtime = runtime
        self._bank = bank

    @property
    def store(self) -> VectorStore:
        """Where the memories are kept."""
        return self._bank.store

    async def aadd(self, text: str, *, user: str, replaces: Sequence[str] = ()) -> Memory:
        """Remember a fact, unless it is already known.

        Args:
            text: One fact, of up to 2,000 characters.
            user: Whom it is about.
            replaces: The ids of memories that it contradicts. They are deleted.
        """
        return await self._bank.add(text, replaces, self._new_context(user))

    add = sync(aadd)

    async def asearch(self, query: str, *, user: str, limit: int = 5) -> list[Memory]:
        """Find up to `limit` memories that bear on a text, by meaning and by words together, the best first."""
        return await self._bank.search(query, limit, self._new_context(user))

    search = sync(asearch)

    async def alist(self, *, user: str) -> list[Memory]:
        """List all of a user's memories, the oldest first."""
        user = require_user(user)
        return await self.store.all(user)

    async def adelete(self, *ids: str, user: str) -> int:
        """Forget memories by their ids, and tell how many there were."""
        user = require_user(user)
        return await self.store.delete(user, ids)

    delete = sync(adelete)

    async def aclear(self, *, user: str) -> int:
        """Forget all of a user's memories, and tell how many there were."""
        return await self.adelete(*(memory.id for memory in await self.alist(user=user)), user=user)

    clear = sync(aclear)
    list = sync(alist)  # It comes last, as it hides the built-in `list` from the annotations below it.

    def _new_context(self, user: str) -> CallContext:
        """Make the context under which the embedding is charged to the user."""
        return new_context(self._runtime, BaseRequest(options={"user": user}))

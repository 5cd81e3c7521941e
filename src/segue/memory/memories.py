"""Adding, searching and deleting a user's memories."""

import hashlib
import math
import re
import time
from collections.abc import Sequence

from msgspec.structs import replace

from segue.calls.operations.embed import embed
from segue.core.bridge import sync
from segue.core.errors import InputError
from segue.core.requests import Options
from segue.routing.router import Router
from segue.storage import Memory, VectorStore

MOST_CHARACTERS = 2000
_SAME = 0.97
"""The similarity from which two memories say the same, if their words and numbers bear that out."""
_RELATED = 0.15
_BATCH = 512


class Memories:
    """`client.memory`. Each method is about one user, and has an async twin with an `a` in front."""

    def __init__(self, router: Router, store: VectorStore | None) -> None:
        self._router, self._store = router, store

    @property
    def store(self) -> VectorStore:
        """Where the memories are kept."""
        if self._store is None:
            self._store = self._router.backends.memories()
        return self._store

    async def _embedded(
        self, texts: Sequence[str], booking: Options, query: bool = False
    ) -> tuple[str, list[list[float]]]:
        """Without an `embed` purpose the embedder is the local one, which does not change with the chat's provider."""
        options = booking.copy()
        if "embed" not in self._router.config.purposes:
            options["model"] = f"local/{self._router.providers.get('local').embed_model}"
        result = await embed(self._router, texts, options, query=query)
        return result.model, [
            [value / length for value in v] for v in result.vectors for length in [math.hypot(*v) or 1]
        ]

    async def aadd(
        self, text: str, *, user: str, replaces: Sequence[str] = (), booking: Options | None = None
    ) -> Memory:
        """Remember a fact, unless it is already known. `replaces` are the ids of memories that it contradicts."""
        text = " ".join(text.split())
        if not 0 < len(text) <= MOST_CHARACTERS:
            raise InputError(f"A memory is one fact, of 1 to {MOST_CHARACTERS} characters.")
        model, vectors = await self._embedded([text], _booked(user, booking))
        id = hashlib.sha256(text.casefold().rstrip(".。").encode(errors="replace")).hexdigest()[:12]
        memory = Memory(id, text, time.time())
        twins = [old.id for old in await self.store.nearest(user, model, vectors[0], 3) if _repeats(text, old)]
        await self.store.put(user, model, [memory], vectors)
        if outdated := {*twins, *replaces} - {id}:
            await self.store.delete(user, list(outdated))
        return memory

    add = sync(aadd)

    async def asearch(self, query: str, *, user: str, limit: int = 5, booking: Options | None = None) -> list[Memory]:
        """The memories that bear on a text, by meaning and by words together, the best first."""
        booking, query = _booked(user, booking), query.strip()[:MOST_CHARACTERS]
        if not query or limit < 1:
            return []
        model, (vector,) = await self._embedded([query], booking, query=True)
        await self._embed_anew(user, model, booking)
        near = [m for m in await self.store.nearest(user, model, vector, limit * 3) if m.score >= _RELATED]
        found: dict[str, Memory] = {}
        for ranking in (near, await self.store.matching(user, query, limit * 3)):
            for rank, memory in enumerate(ranking):  # Reciprocal rank fusion: the two kinds of score do not compare.
                before = found[memory.id].score if memory.id in found else 0
                found[memory.id] = replace(memory, score=before + 5 / (10 + rank))
        return sorted(found.values(), key=lambda memory: -memory.score)[:limit]

    search = sync(asearch)

    async def _embed_anew(self, user: str, model: str, booking: Options) -> None:
        """After a change of embedder, bring the user's memories over to it."""
        stale = await self.store.all(user, unlike=model)
        for at in range(0, len(stale), _BATCH):
            made_by, vectors = await self._embedded([memory.text for memory in stale[at : at + _BATCH]], booking)
            await self.store.put(user, made_by, stale[at : at + _BATCH], vectors)

    async def alist(self, *, user: str) -> list[Memory]:
        """All of a user's memories, the oldest first."""
        _booked(user, None)
        return await self.store.all(user)

    async def adelete(self, *ids: str, user: str) -> int:
        """Forget memories by their ids, and say how many there were."""
        _booked(user, None)
        return await self.store.delete(user, ids)

    delete = sync(adelete)

    async def aclear(self, *, user: str) -> int:
        """Forget all of a user's memories."""
        return await self.adelete(*(memory.id for memory in await self.alist(user=user)), user=user)

    clear = sync(aclear)
    list = sync(alist)


def _booked(user: str, booking: Options | None) -> Options:
    if not (isinstance(user, str) and user):
        raise InputError("Memories belong to a user. Pass user=.")
    return (booking or Options()) | {"user": user}


def _repeats(text: str, old: Memory) -> bool:
    # Embedders place "room 12" beside "room 21", and one name beside another.
    words, others = (set(re.findall(r"\w+", said.casefold())) for said in (text, old.text))
    return old.score >= _SAME and others <= words

"""Storing and searching one user's memories, on behalf of a call whose payer is that user."""

import hashlib
import math
import re
import time
from collections.abc import Sequence

from msgspec.structs import replace

from segue.calls.context import CallContext
from segue.calls.operations.embed import Embeddings, EmbedRequest
from segue.core.errors import InputError
from segue.core.offload import offload_if
from segue.core.options import Options
from segue.storage import Memory, Storage, VectorStore

MAX_CHARACTERS = 2000
"""The longest memory, and the longest query."""
_SAME_MEANING = 0.97
"""The similarity from which two memories say the same, if their words and numbers bear that out."""
_RELATED_MEANING = 0.15
_DUPLICATES_CHECKED = 3
_CANDIDATES_PER_RESULT = 3
_FUSION_OFFSET = 10
_FUSION_SCALE = 5
"""A memory scores `scale / (offset + rank)` in each of the two searches, so one that is first in both scores 1."""
_TEXTS_PER_CALL = 512
_MANY_VECTORS = 16


class MemoryBank:
    """The memories of all users: in the user's own `VectorStore`, or else in the client's storage."""

    def __init__(self, storage: Storage, store: VectorStore | None) -> None:
        self._storage = storage
        self._store = store

    @property
    def store(self) -> VectorStore:
        """Where the memories are kept. It is opened on first use."""
        if self._store is None:
            self._store = self._storage.memories()
        return self._store

    async def add(self, text: str, replaces: Sequence[str], context: CallContext) -> Memory:
        """Remember a fact, in place of the memories that say the same and of those whose ids are in `replaces`."""
        user = _user_of(context)
        text = " ".join(text.split())
        if not 0 < len(text) <= MAX_CHARACTERS:
            raise InputError(f"A memory is one fact, of 1 to {MAX_CHARACTERS} characters.")
        embeddings = await _embed([text], context)
        memory = Memory(_make_id(text), text, time.time())
        similar = await self.store.nearest(user, embeddings.model, embeddings.vectors[0], _DUPLICATES_CHECKED)
        duplicates = [old.id for old in similar if _is_restated(old, text)]
        await self.store.put(user, embeddings.model, [memory], embeddings.vectors)
        if outdated := {*duplicates, *replaces} - {memory.id}:
            await self.store.delete(user, list(outdated))
        return memory

    async def search(self, query: str, limit: int, context: CallContext) -> list[Memory]:
        """Find the memories that bear on a text, by meaning and by words together, the best first."""
        user = _user_of(context)
        query = query.strip()[:MAX_CHARACTERS]
        if not query or limit < 1:
            return []
        embeddings = await _embed([query], context, is_query=True)
        await self._embed_outdated(embeddings.model, context)
        candidates = limit * _CANDIDATES_PER_RESULT
        nearest = await self.store.nearest(user, embeddings.model, embeddings.vectors[0], candidates)
        by_meaning = [memory for memory in nearest if memory.score >= _RELATED_MEANING]
        by_words = await self.store.matching(user, query, candidates)
        return _fuse_rankings(by_meaning, by_words)[:limit]

    async def _embed_outdated(self, model: str, context: CallContext) -> None:
        """Embed again the user's memories whose vectors another model made, as after a change of embedder."""
        user = _user_of(context)
        outdated = await self.store.all(user, unlike=model)
        for start in range(0, len(outdated), _TEXTS_PER_CALL):
            memories = outdated[start : start + _TEXTS_PER_CALL]
            embeddings = await _embed([memory.text for memory in memories], context)
            await self.store.put(user, embeddings.model, memories, embeddings.vectors)


def _user_of(context: CallContext) -> str:
    return require_user(context.payer.attribution.get("user"))


def require_user(user: object) -> str:
    """Check that a user is named, since every memory belongs to one."""
    if not (isinstance(user, str) and user):
        raise InputError("Memories belong to a user. Pass user=.")
    return user


async def _embed(texts: list[str], context: CallContext, is_query: bool = False) -> Embeddings:
    """Embed texts as vectors of length 1."""
    options: Options = {}
    if "embed" not in context.snapshot.config.purposes:
        # The local embedder does not change with the chat's provider, so stored vectors stay of use.
        options["model"] = f"local/{context.snapshot.providers.get('local').embed_model}"
    embeddings = await context.side_call(EmbedRequest(texts, is_query=is_query, options=options))
    vectors = await offload_if(len(texts) > _MANY_VECTORS, _normalize, embeddings.vectors)
    return replace(embeddings, vectors=vectors)


def _normalize(vectors: list[list[float]]) -> list[list[float]]:
    lengths = [math.hypot(*vector) or 1 for vector in vectors]
    return [[value / length for value in vector] for vector, length in zip(vectors, lengths, strict=True)]


def _make_id(text: str) -> str:
    """Make the same id for the same sentence, whatever its case and its final stop."""
    return hashlib.sha256(text.casefold().rstrip(".。").encode(errors="replace")).hexdigest()[:12]


def _is_restated(old: Memory, text: str) -> bool:
    # Embedders place "room 12" beside "room 21", and one name beside another, so the words must agree too.
    old_words = set(re.findall(r"\w+", old.text.casefold()))
    new_words = set(re.findall(r"\w+", text.casefold()))
    return old.score >= _SAME_MEANING and old_words <= new_words


def _fuse_rankings(*rankings: list[Memory]) -> list[Memory]:
    """Join rankings by reciprocal rank fusion, since their kinds of score do not compare."""
    fused: dict[str, Memory] = {}
    for ranking in rankings:
        for rank, memory in enumerate(ranking):
            score_so_far = fused[memory.id].score if memory.id in fused else 0
            fused[memory.id] = replace(memory, score=score_so_far + _FUSION_SCALE / (_FUSION_OFFSET + rank))
    return sorted(fused.values(), key=lambda memory: -memory.score)

"""Keeps memories in another vector database, by implementing `segue.VectorStore` on Chroma.

This needs `chromadb` and the `memory` extra. Chroma's calls block, so each runs in a thread.
"""

import asyncio
import hashlib
from collections.abc import Sequence

import chromadb

import segue

NAME_LENGTH = 40


class ChromaMemories:
    """A store with one collection for each user and embedding model, as a collection holds vectors of one size."""

    def __init__(self, path: str) -> None:
        self.chroma = chromadb.PersistentClient(path, chromadb.Settings(anonymized_telemetry=False))

    async def put(
        self, user: str, model: str, memories: Sequence[segue.Memory], vectors: Sequence[Sequence[float]]
    ) -> None:
        """Store memories with the vectors that `model` made for them. They replace any with the same ids."""
        ids = [memory.id for memory in memories]
        fields = [{"text": memory.text, "time": memory.time} for memory in memories]
        await self.delete(user, ids)
        collection = await asyncio.to_thread(self._open_collection, user, model)
        await asyncio.to_thread(collection.add, ids, list(vectors), fields)

    async def nearest(self, user: str, model: str, vector: Sequence[float], limit: int) -> list[segue.Memory]:
        """Find the memories that are closest in meaning to a vector, closest first."""
        collection = await asyncio.to_thread(self._open_collection, user, model)
        result = await asyncio.to_thread(collection.query, [vector], n_results=limit)
        # Chroma returns one list for each vector in the query.
        rows = zip(result["ids"][0], result["metadatas"][0], result["distances"][0], strict=True)
        return [segue.Memory(memory_id, **fields, score=1 - distance) for memory_id, fields, distance in rows]

    async def matching(self, user: str, text: str, limit: int) -> list[segue.Memory]:
        """Find nothing. Chroma does not rank by words, so this store searches only by meaning."""
        return []

    async def all(self, user: str, unlike: str | None = None) -> list[segue.Memory]:
        """List a user's memories, oldest first. Those that the model `unlike` embedded are left out."""
        memories = []
        for collection in await asyncio.to_thread(self._list_collections, user):
            if collection.metadata["model"] == unlike:
                continue
            result = await asyncio.to_thread(collection.get)
            for memory_id, fields in zip(result["ids"], result["metadatas"], strict=True):
                memories.append(segue.Memory(memory_id, **fields))
        return sorted(memories, key=lambda memory: memory.time)

    async def delete(self, user: str, ids: Sequence[str]) -> int:
        """Delete memories by id, and return how many there were."""
        if not ids:
            return 0
        deleted_count = 0
        for collection in await asyncio.to_thread(self._list_collections, user):
            result = await asyncio.to_thread(collection.get, list(ids))
            if result["ids"]:
                await asyncio.to_thread(collection.delete, result["ids"])
                deleted_count += len(result["ids"])
        return deleted_count

    def _open_collection(self, user: str, model: str) -> chromadb.Collection:
        """Return the collection for a user and a model. Chroma restricts a collection's name, so that is a digest."""
        name = hashlib.sha256(repr((user, model)).encode()).hexdigest()[:NAME_LENGTH]
        metadata = {"user": user, "model": model, "hnsw:space": "cosine"}
        return self.chroma.get_or_create_collection(name, metadata=metadata, embedding_function=None)

    def _list_collections(self, user: str) -> list[chromadb.Collection]:
        return [collection for collection in self.chroma.list_collections() if collection.metadata["user"] == user]


def main(client: segue.Client) -> None:
    client.memory.add("Ada keeps bees.", user="ada")
    client.memory.add("Ada drives a blue van.", user="ada")
    results = client.memory.search("Where does her honey come from?", user="ada")
    print(results[0].text)


if __name__ == "__main__":
    with segue.Client(memories=ChromaMemories("memories.chroma")) as client:
        main(client)

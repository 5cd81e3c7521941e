"""Memories in another vector database: `segue.VectorStore` on Chroma. It needs `chromadb` and the `memory` extra."""

import asyncio
import hashlib
from collections.abc import Sequence
from typing import Any

import chromadb

import segue


class ChromaMemories:
    """A collection for each user and embedder, as a collection holds vectors of one size."""

    def __init__(self, path: str) -> None:
        self.chroma = chromadb.PersistentClient(path, chromadb.Settings(anonymized_telemetry=False))

    def collection(self, user: str, model: str) -> Any:
        name = hashlib.sha256(repr((user, model)).encode()).hexdigest()[:40]
        metadata = {"user": user, "model": model, "hnsw:space": "cosine"}
        return self.chroma.get_or_create_collection(name, metadata=metadata, embedding_function=None)

    def collections(self, user: str, unlike: str | None = None) -> list[Any]:
        return [
            c for c in self.chroma.list_collections() if c.metadata["user"] == user and c.metadata["model"] != unlike
        ]

    async def put(
        self, user: str, model: str, memories: Sequence[segue.Memory], vectors: Sequence[Sequence[float]]
    ) -> None:
        ids, fields = [m.id for m in memories], [{"text": m.text, "time": m.time} for m in memories]
        await self.delete(user, ids)
        await asyncio.to_thread(lambda: self.collection(user, model).add(ids, list(vectors), fields))

    async def nearest(self, user: str, model: str, vector: Sequence[float], limit: int) -> list[segue.Memory]:
        found = await asyncio.to_thread(lambda: self.collection(user, model).query([vector], n_results=limit))
        rows = zip(found["ids"][0], found["metadatas"][0], found["distances"][0], strict=True)
        return [segue.Memory(id, **fields, score=1 - distance) for id, fields, distance in rows]

    async def matching(self, user: str, text: str, limit: int) -> list[segue.Memory]:
        return []  # Chroma does not rank by words, so this store searches by meaning alone.

    async def all(self, user: str, unlike: str | None = None) -> list[segue.Memory]:
        pages = await asyncio.to_thread(lambda: [collection.get() for collection in self.collections(user, unlike)])
        found = [segue.Memory(id, **fields) for p in pages for id, fields in zip(p["ids"], p["metadatas"], strict=True)]
        return sorted(found, key=lambda memory: memory.time)

    async def delete(self, user: str, ids: Sequence[str]) -> int:
        def work() -> int:
            held = [(collection, collection.get(list(ids))["ids"]) for collection in self.collections(user)]
            for collection, found in held:
                if found:
                    collection.delete(found)
            return sum(len(found) for _, found in held)

        return await asyncio.to_thread(work) if ids else 0


def main(client: segue.Client) -> None:
    client.memory.add("Ada keeps bees.", user="ada")
    client.memory.add("Ada drives a blue van.", user="ada")
    print(client.memory.search("Where does her honey come from?", user="ada")[0].text)


if __name__ == "__main__":
    with segue.Client(memories=ChromaMemories("memories.chroma")) as client:
        main(client)

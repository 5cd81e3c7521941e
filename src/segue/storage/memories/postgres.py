"""Memories in PostgreSQL, searched with the pgvector extension."""

from collections.abc import Sequence

from segue.storage.connections.encoding import hash_name
from segue.storage.memories.protocol import Memory
from segue.storage.memories.sql import SqlMemories, build_first_migration, parse_memory

# `<#>` is the negative of the inner product. For vectors of length 1, that is the negative of the cosine similarity.
_SELECT_NEAREST = """SELECT vector <#> $3::real[]::vector AS distance, id, text, time FROM segue_memories
    WHERE owner = $1 AND model = $2 ORDER BY distance LIMIT $4"""


class PostgresMemories(SqlMemories):
    """A `VectorStore` that scans all of one user's vectors.

    It has no index of vectors, because an approximate index over all users would miss some of that user's memories.
    """

    _MIGRATIONS = [["CREATE EXTENSION IF NOT EXISTS vector", *build_first_migration("vector")]]
    _INSERT = "INSERT INTO segue_memories VALUES ($1, $2, $3, $4, $5, $6, $7::real[]::vector)"

    async def nearest(self, user: str, model: str, vector: Sequence[float], limit: int) -> list[Memory]:
        await self._migrate()
        rows = await self._database.fetch(_SELECT_NEAREST, hash_name(user), model, self._encode_vector(vector), limit)
        return [parse_memory(columns, score=-distance) for distance, *columns in rows]

    def _encode_vector(self, vector: Sequence[float]) -> list[float]:
        return [float(value) for value in vector]

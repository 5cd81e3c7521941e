"""What memories in SQLite and in PostgreSQL have in common: all but the search by vector.

`owner` is the hash of a user. `seq` is a memory's sequence number, which rises and is never used twice for one owner.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from segue.handoff.recall.terms import search_terms
from segue.storage.connections.database import Database, Migrations, Row, Transaction
from segue.storage.connections.encoding import hash_name
from segue.storage.memories.protocol import Memory
from segue.storage.paging import map_in_pages

_MAX_MEMORIES_PER_TERM = 200
"""A term that more memories than this have is too common to search by."""

_MAX_QUERY_TERMS = 24
"""A search by words uses only this many terms, the longest ones."""

_RESERVE_SEQS = """INSERT INTO segue_memory_owners VALUES ($1, $2)
    ON CONFLICT (owner) DO UPDATE SET seq = segue_memory_owners.seq + excluded.seq RETURNING seq"""

_SELECT_ALL = "SELECT id, text, time FROM segue_memories WHERE owner = $1"

# Two ranges can use the index, which `model <> $2` cannot.
_SELECT_OTHER_MODELS = f"{_SELECT_ALL} AND model < $2 UNION ALL {_SELECT_ALL} AND model > $2"

_SELECT_BY_TERM = (
    f"SELECT seq FROM segue_memory_terms WHERE owner = $1 AND term = $2 LIMIT {_MAX_MEMORIES_PER_TERM + 1}"
)


def build_first_migration(vector_type: str) -> list[str]:
    """Return the statements that create the tables, with this column type for vectors."""
    return [
        f"""CREATE TABLE segue_memories (owner TEXT, id TEXT, seq BIGINT, model TEXT, time DOUBLE PRECISION, text BYTEA,
        vector {vector_type}, PRIMARY KEY (owner, id))""",
        "CREATE UNIQUE INDEX segue_memories_seq ON segue_memories (owner, seq)",
        "CREATE INDEX segue_memories_model ON segue_memories (owner, model)",
        "CREATE TABLE segue_memory_terms (owner TEXT, term TEXT, seq BIGINT, PRIMARY KEY (owner, term, seq))",
        "CREATE TABLE segue_memory_owners (owner TEXT PRIMARY KEY, seq BIGINT)",
    ]


class SqlMemories(ABC):
    """A `VectorStore` in a SQL database. A subclass says how vectors are stored and searched."""

    _MIGRATIONS: ClassVar[Migrations]
    _INSERT: ClassVar[str]
    """The statement that inserts a memory's owner, id, seq, model, time, text and vector."""

    def __init__(self, database: Database) -> None:
        self._database = database

    @abstractmethod
    def _encode_vector(self, vector: Sequence[float]) -> object:
        """Return a vector as the parameter of a statement."""

    @abstractmethod
    async def nearest(self, user: str, model: str, vector: Sequence[float], limit: int) -> list[Memory]: ...

    async def put(self, user: str, model: str, memories: Sequence[Memory], vectors: Sequence[Sequence[float]]) -> None:
        owner = hash_name(user)

        async def replace_memories(transaction: Transaction) -> None:
            first_seq = await _reserve_seqs(transaction, owner, len(memories))
            await _delete_memories(transaction, owner, [memory.id for memory in memories])
            memory_rows = []
            term_rows = []
            for seq, (memory, vector) in enumerate(zip(memories, vectors, strict=True), start=first_seq):
                text = memory.text.encode(errors="replace")
                memory_rows.append((owner, memory.id, seq, model, memory.time, text, self._encode_vector(vector)))
                term_rows.extend(_build_term_rows(owner, memory.text, seq))
            await transaction.executemany(self._INSERT, memory_rows)
            await transaction.executemany("INSERT INTO segue_memory_terms VALUES ($1, $2, $3)", term_rows)

        await self._migrate()
        await self._database.transaction(replace_memories)

    async def matching(self, user: str, text: str, limit: int) -> list[Memory]:
        owner = hash_name(user)

        async def search(transaction: Transaction) -> list[Memory]:
            scores = await _score_by_terms(transaction, owner, text)
            best_seqs = sorted(scores, key=lambda seq: scores[seq], reverse=True)[:limit]
            found = await read_scored_memories(transaction, owner, {seq: scores[seq] for seq in best_seqs})
            return list(found.values())

        await self._migrate()
        return await self._database.transaction(search, read_only=True)

    async def all(self, user: str, unlike: str | None = None) -> list[Memory]:
        await self._migrate()
        if unlike is None:
            rows = await self._database.fetch(_SELECT_ALL, hash_name(user))
        else:
            rows = await self._database.fetch(_SELECT_OTHER_MODELS, hash_name(user), unlike)
        memories = await map_in_pages(parse_memory, rows)
        return sorted(memories, key=lambda memory: memory.time)

    async def delete(self, user: str, ids: Sequence[str]) -> int:
        await self._migrate()
        return await self._database.transaction(lambda transaction: _delete_memories(transaction, hash_name(user), ids))

    async def _migrate(self) -> None:
        await self._database.migrate("memories", self._MIGRATIONS)


def parse_memory(row: Row, score: float = 0.0) -> Memory:
    """Build a memory from a row of its id, text and time."""
    id, text, time = row
    return Memory(id, bytes(text).decode(), time, score)


async def read_scored_memories(
    source: Database | Transaction, owner: str, scores_by_seq: dict[int, float]
) -> dict[int, Memory]:
    """Read the memories with these sequence numbers, in the same order. Those that were deleted are left out."""
    if not scores_by_seq:
        return {}
    seq_list = ", ".join(map(str, scores_by_seq))
    select = f"SELECT seq, id, text, time FROM segue_memories WHERE owner = $1 AND seq IN ({seq_list})"
    rows_by_seq = {seq: columns for seq, *columns in await source.fetch(select, owner)}
    return {seq: parse_memory(rows_by_seq[seq], score) for seq, score in scores_by_seq.items() if seq in rows_by_seq}


async def _reserve_seqs(transaction: Transaction, owner: str, count: int) -> int:
    """Take an owner's next sequence numbers, and return the first of them."""
    rows = await transaction.fetch(_RESERVE_SEQS, owner, count)
    last_seq: int = rows[0][0]
    return last_seq - count + 1


async def _delete_memories(transaction: Transaction, owner: str, ids: Sequence[str]) -> int:
    """Delete memories with their terms, and return how many existed."""
    delete_memory = "DELETE FROM segue_memories WHERE owner = $1 AND id = $2 RETURNING text, seq"
    deleted_count = 0
    term_rows = []
    for id in ids:
        for text, seq in await transaction.fetch(delete_memory, owner, id):
            deleted_count += 1
            term_rows.extend(_build_term_rows(owner, bytes(text).decode(), seq))
    delete_term = "DELETE FROM segue_memory_terms WHERE owner = $1 AND term = $2 AND seq = $3"
    await transaction.executemany(delete_term, term_rows)
    return deleted_count


async def _score_by_terms(transaction: Transaction, owner: str, text: str) -> dict[int, float]:
    """Score the memories that share terms with a text, by sequence number. A rarer term adds more to the score."""
    terms = sorted(set(search_terms(text)), key=len, reverse=True)
    scores: dict[int, float] = {}
    for term in terms[:_MAX_QUERY_TERMS]:
        rows = await transaction.fetch(_SELECT_BY_TERM, owner, term)
        if not rows or len(rows) > _MAX_MEMORIES_PER_TERM:
            continue
        weight = math.log(1 + _MAX_MEMORIES_PER_TERM / len(rows))
        for (seq,) in rows:
            scores[seq] = scores.get(seq, 0) + weight
    return scores


def _build_term_rows(owner: str, text: str, seq: int) -> list[tuple[str, str, int]]:
    return [(owner, term, seq) for term in set(search_terms(text))]

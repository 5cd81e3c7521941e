"""Memories in SQL: searched with numpy on SQLite, and with pgvector on PostgreSQL."""

import asyncio
import math
import threading
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

from segue.core.extras import require
from segue.handoff.recall.terms import search_terms
from segue.storage.database import Database, Sql
from segue.storage.encoding import digest
from segue.storage.memories.protocol import Memory

_COMMON = 200
"""A word that more memories than this have says too little to search by."""
_QUERY_TERMS = 24


def _tables(vector: str) -> list[str]:
    return [
        f"""CREATE TABLE segue_memories (owner TEXT, id TEXT, seq BIGINT, model TEXT, time DOUBLE PRECISION, text BYTEA,
        vector {vector}, PRIMARY KEY (owner, id))""",
        "CREATE UNIQUE INDEX segue_memories_seq ON segue_memories (owner, seq)",
        "CREATE INDEX segue_memories_model ON segue_memories (owner, model)",
        "CREATE TABLE segue_memory_terms (owner TEXT, term TEXT, seq BIGINT, PRIMARY KEY (owner, term, seq))",
        "CREATE TABLE segue_memory_owners (owner TEXT PRIMARY KEY, seq BIGINT)",
    ]


def _memory(row: Sequence[Any], score: float = 0.0) -> Memory:
    return Memory(row[0], bytes(row[1]).decode(), row[2], score)


def _term_rows(owner: str, text: str, seq: int) -> list[tuple[str, str, int]]:
    return [(owner, term, seq) for term in set(search_terms(text))]


class _SqlMemories:
    """What both databases share. Each memory has a number that is never used again within its owner."""

    _TABLES: list[str]
    _VECTOR = "$7"

    def __init__(self, database: Database) -> None:
        self._database = database

    def _stored(self, vector: Sequence[float]) -> object:
        raise NotImplementedError

    async def _ready(self) -> Database:
        await self._database.migrate("memories", [self._TABLES])
        return self._database

    async def put(self, user: str, model: str, memories: Sequence[Memory], vectors: Sequence[Sequence[float]]) -> None:
        owner = digest(user)

        async def work(db: Sql) -> None:
            counting = """INSERT INTO segue_memory_owners VALUES ($1, $2)
                ON CONFLICT (owner) DO UPDATE SET seq = segue_memory_owners.seq + excluded.seq RETURNING seq"""
            last = (await db.fetch(counting, owner, len(memories)))[0][0]
            await self._remove(db, owner, [memory.id for memory in memories])
            numbered = list(enumerate(zip(memories, vectors, strict=True), last - len(memories) + 1))
            rows = [
                (owner, m.id, seq, model, m.time, m.text.encode(errors="replace"), self._stored(v))
                for seq, (m, v) in numbered
            ]
            await db.executemany(f"INSERT INTO segue_memories VALUES ($1, $2, $3, $4, $5, $6, {self._VECTOR})", rows)
            words = [row for seq, (memory, _) in numbered for row in _term_rows(owner, memory.text, seq)]
            await db.executemany("INSERT INTO segue_memory_terms VALUES ($1, $2, $3)", words)

        await (await self._ready()).transaction(work)

    @staticmethod
    async def _remove(db: Sql, owner: str, ids: Sequence[str]) -> int:
        gone: list[Sequence[Any]] = []
        for id in ids:
            gone += await db.fetch(
                "DELETE FROM segue_memories WHERE owner = $1 AND id = $2 RETURNING text, seq", owner, id
            )
        words = [row for text, seq in gone for row in _term_rows(owner, bytes(text).decode(), seq)]
        await db.executemany("DELETE FROM segue_memory_terms WHERE owner = $1 AND term = $2 AND seq = $3", words)
        return len(gone)

    async def delete(self, user: str, ids: Sequence[str]) -> int:
        return await (await self._ready()).transaction(lambda db: self._remove(db, digest(user), ids))

    async def all(self, user: str, unlike: str | None = None) -> list[Memory]:
        select, database = "SELECT id, text, time FROM segue_memories WHERE owner = $1", await self._ready()
        if unlike is None:
            rows = list(await database.fetch(select, digest(user)))
        else:  # Two ranges, unlike `<>`, use the index.
            rows = list(
                await database.fetch(f"{select} AND model < $2 UNION ALL {select} AND model > $2", digest(user), unlike)
            )
        return sorted(map(_memory, rows), key=lambda memory: memory.time)

    async def matching(self, user: str, text: str, limit: int) -> list[Memory]:
        owner = digest(user)

        async def work(db: Sql) -> list[Memory]:
            scores: dict[int, float] = {}
            for term in sorted(set(search_terms(text)), key=len, reverse=True)[:_QUERY_TERMS]:
                having = f"SELECT seq FROM segue_memory_terms WHERE owner = $1 AND term = $2 LIMIT {_COMMON + 1}"
                rows = await db.fetch(having, owner, term)
                for (seq,) in rows if len(rows) <= _COMMON else ():
                    scores[seq] = scores.get(seq, 0) + math.log(1 + _COMMON / len(rows))
            best = sorted(scores, key=scores.__getitem__, reverse=True)[:limit]
            return list((await self._numbered(db, owner, {seq: scores[seq] for seq in best})).values())

        return await (await self._ready()).transaction(work, read_only=True)

    @staticmethod
    async def _numbered(db: Sql, owner: str, scores: dict[int, float]) -> dict[int, Memory]:
        """The memories with these numbers that still exist, in the same order."""
        listed = ", ".join(map(str, scores)) or "NULL"
        select = f"SELECT id, text, time, seq FROM segue_memories WHERE owner = $1 AND seq IN ({listed})"
        rows = {row[3]: row for row in await db.fetch(select, owner)}
        return {seq: _memory(rows[seq], score) for seq, score in scores.items() if seq in rows}


class PostgresMemories(_SqlMemories):
    """An exact scan of one user's rows: an approximate index over all users would miss some of theirs."""

    _TABLES = ["CREATE EXTENSION IF NOT EXISTS vector", *_tables("vector")]
    _VECTOR = "$7::real[]::vector"

    def _stored(self, vector: Sequence[float]) -> object:
        return list(map(float, vector))

    async def nearest(self, user: str, model: str, vector: Sequence[float], limit: int) -> list[Memory]:
        select = """SELECT id, text, time, vector <#> $3::real[]::vector AS far FROM segue_memories
            WHERE owner = $1 AND model = $2 ORDER BY far LIMIT $4"""
        rows = await (await self._ready()).fetch(select, digest(user), model, self._stored(vector), limit)
        return [_memory(row, -row[3]) for row in rows]


class _Matrix:
    """One user's vectors of one model, with room to grow."""

    def __init__(self, numpy: Any, width: int) -> None:
        self.rows, self.size = numpy.zeros((0, width), "float32"), 0
        self.seqs: list[int] = []
        self.penalty = numpy.zeros(0, "float32")
        """Minus infinity for the rows that have been found to be deleted."""

    def extend(self, numpy: Any, rows: Sequence[Sequence[Any]]) -> None:
        rows = [row for row in rows if not self.seqs or row[0] > self.seqs[-1]]
        if (end := self.size + len(rows)) > len(self.rows):
            more = end + end // 8 - len(self.rows)
            self.rows, self.penalty = numpy.pad(self.rows, ((0, more), (0, 0))), numpy.pad(self.penalty, (0, more))
        self.rows[self.size : end] = numpy.frombuffer(b"".join(row[1] for row in rows), "<f4").reshape(
            -1, self.rows.shape[1]
        )
        self.seqs += [row[0] for row in rows]
        self.size = end


class SqliteMemories(_SqlMemories):
    """Python builds often cannot load SQLite extensions, and numpy scans 100,000 vectors in milliseconds."""

    _TABLES = _tables("BYTEA")
    _HELD = 250_000
    """Vectors kept in memory, over all users."""

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._numpy = require("numpy", "memory")
        self._lock = threading.Lock()
        self._matrices: OrderedDict[tuple[str, str], _Matrix] = OrderedDict()

    def _stored(self, vector: Sequence[float]) -> object:
        return self._numpy.asarray(vector, "<f4").tobytes()

    async def nearest(self, user: str, model: str, vector: Sequence[float], limit: int) -> list[Memory]:
        numpy, owner, database = self._numpy, digest(user), await self._ready()
        matrix = self._matrices.get((owner, model)) or _Matrix(numpy, len(vector))
        select = "SELECT seq, vector FROM segue_memories WHERE owner = $1 AND seq > $2 AND +model = $3 ORDER BY seq"
        new = await database.fetch(select, owner, matrix.seqs[-1] if matrix.seqs else 0, model)

        def scan() -> Any:
            with self._lock:
                if new:
                    matrix.extend(numpy, new)
                self._keep(owner, model, matrix)
                return matrix.rows[: matrix.size] @ numpy.asarray(vector, "float32") + matrix.penalty[: matrix.size]

        scores: Any = await asyncio.to_thread(scan) if matrix.size or new else ()
        while count := min(limit, len(scores)):
            best = [at for at in numpy.argpartition(scores, -count)[-count:] if scores[at] > -math.inf]
            best.sort(key=scores.__getitem__, reverse=True)
            found = await self._numbered(database, owner, {matrix.seqs[at]: float(scores[at]) for at in best})
            if not (deleted := [at for at in best if matrix.seqs[at] not in found]):
                return list(found.values())
            scores[deleted] = matrix.penalty[deleted] = -math.inf
        return []

    async def delete(self, user: str, ids: Sequence[str]) -> int:
        if len(ids) > 100:  # Loading anew is quicker than finding each one gone.
            with self._lock:
                self._matrices.clear()
        return await super().delete(user, ids)

    def _keep(self, owner: str, model: str, matrix: _Matrix) -> None:
        self._matrices[owner, model] = matrix
        self._matrices.move_to_end((owner, model))
        while len(self._matrices) > 1000 or (
            len(self._matrices) > 1 and sum(m.size for m in self._matrices.values()) > self._HELD
        ):
            self._matrices.popitem(last=False)

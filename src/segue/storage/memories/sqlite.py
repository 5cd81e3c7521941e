"""Memories in SQLite, searched with numpy.

Many builds of Python cannot load SQLite extensions, and numpy scans 100,000 vectors in milliseconds.
"""

import math
import threading
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

from segue.core.extras import require
from segue.core.offload import offload
from segue.storage.connections.database import Database, Row
from segue.storage.connections.encoding import hash_name
from segue.storage.memories.protocol import Memory
from segue.storage.memories.sql import SqlMemories, build_first_migration, read_scored_memories
from segue.storage.paging import PAGE_SIZE

Array = Any
"""A numpy array. numpy is optional, so its types cannot be imported here."""

_STORED_TYPE = "<f4"
"""Vectors are stored as 32-bit little-endian floats."""

_MAX_CACHED_VECTORS = 250_000
_MAX_CACHED_MATRICES = 1000

_SPARE_ROWS_SHARE = 1 / 8
"""How much room a matrix keeps for more vectors, so that it is not copied for each new one."""

_MANY_DELETIONS = 100
"""After more deletions than this, loading the vectors again is quicker than finding out that each is gone."""

# The `+` stops SQLite from using the index on the model, so that it uses the one on the sequence number.
_SELECT_NEW_VECTORS = (
    "SELECT seq, vector FROM segue_memories WHERE owner = $1 AND seq > $2 AND +model = $3 ORDER BY seq"
)


class _VectorMatrix:
    """One user's vectors of one model, as rows in the order of their sequence numbers. Rows are only ever added."""

    def __init__(self, numpy: Any, dimensions: int) -> None:
        self._numpy = numpy
        self._dimensions = dimensions
        self._vectors: Array = numpy.zeros((0, dimensions), "float32")
        self._penalties: Array = numpy.zeros(0, "float32")
        """What is added to each row's score: minus infinity if its memory was found to be deleted, and otherwise 0."""
        self.seqs: list[int] = []
        """The sequence number of each row that is in use."""

    @property
    def last_seq(self) -> int:
        return self.seqs[-1] if self.seqs else 0

    def move_rows_in(self, rows: list[Row]) -> None:
        """Add rows of a sequence number and a stored vector, and empty the list.

        It works a page at a time. To copy or free 100,000 rows in one step would stop every other thread for too long.
        """
        last_seq = self.last_seq
        # A search that ran at the same time may have added some of them already.
        rows[:] = [row for row in rows if row[0] > last_seq]
        self._make_room(len(self.seqs) + len(rows))
        while rows:
            self._append_page(rows[:PAGE_SIZE])
            del rows[:PAGE_SIZE]

    def score(self, vector: Sequence[float]) -> Array:
        """Return each row's cosine similarity to a vector, or minus infinity if it is known to be deleted."""
        size = len(self.seqs)
        similarities = self._vectors[:size] @ self._numpy.asarray(vector, "float32")
        return similarities + self._penalties[:size]

    def mark_deleted(self, positions: list[int]) -> None:
        self._penalties[positions] = -math.inf

    def _make_room(self, size: int) -> None:
        """Grow the arrays if they have fewer than `size` rows."""
        if size <= len(self._vectors):
            return
        capacity = size + int(size * _SPARE_ROWS_SHARE)
        extra_rows = capacity - len(self._vectors)
        self._vectors = self._numpy.pad(self._vectors, ((0, extra_rows), (0, 0)))
        self._penalties = self._numpy.pad(self._penalties, (0, extra_rows))

    def _append_page(self, rows: list[Row]) -> None:
        data = b"".join([vector for _, vector in rows])
        vectors = self._numpy.frombuffer(data, _STORED_TYPE).reshape(-1, self._dimensions)
        start = len(self.seqs)
        self._vectors[start : start + len(rows)] = vectors
        self.seqs.extend([seq for seq, _ in rows])


class SqliteMemories(SqlMemories):
    """A `VectorStore` that keeps the vectors of recently searched users in memory, and reads only the new ones.

    Any process may delete a memory. A search finds that out when it reads its best matches, and then tries the next.
    """

    _MIGRATIONS = [build_first_migration("BYTEA")]
    _INSERT = "INSERT INTO segue_memories VALUES ($1, $2, $3, $4, $5, $6, $7)"

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._numpy = require("numpy", "memory")
        self._lock = threading.Lock()
        self._matrix_cache: OrderedDict[tuple[str, str], _VectorMatrix] = OrderedDict()
        """The matrices by owner and model. The least recently used is first."""

    async def nearest(self, user: str, model: str, vector: Sequence[float], limit: int) -> list[Memory]:
        await self._migrate()
        owner = hash_name(user)
        matrix = self._matrix_cache.get((owner, model)) or _VectorMatrix(self._numpy, len(vector))
        new_rows = list(await self._database.fetch(_SELECT_NEW_VECTORS, owner, matrix.last_seq, model))
        if not matrix.seqs and not new_rows:
            return []

        def update_and_score() -> Array:
            with self._lock:
                matrix.move_rows_in(new_rows)
                self._cache_matrix(owner, model, matrix)
                return matrix.score(vector)

        scores = await offload(update_and_score)
        return await self._read_best(owner, matrix, scores, limit)

    async def delete(self, user: str, ids: Sequence[str]) -> int:
        if len(ids) > _MANY_DELETIONS:
            with self._lock:
                self._matrix_cache.clear()
        return await super().delete(user, ids)

    def _encode_vector(self, vector: Sequence[float]) -> bytes:
        return bytes(self._numpy.asarray(vector, _STORED_TYPE).tobytes())

    async def _read_best(self, owner: str, matrix: _VectorMatrix, scores: Array, limit: int) -> list[Memory]:
        """Read the memories with the highest scores. If some have been deleted, mark their rows and choose again."""
        while True:
            positions = self._find_best_positions(scores, limit)
            scores_by_seq = {matrix.seqs[position]: float(scores[position]) for position in positions}
            found = await read_scored_memories(self._database, owner, scores_by_seq)
            deleted_positions = [position for position in positions if matrix.seqs[position] not in found]
            if not deleted_positions:
                return list(found.values())
            scores[deleted_positions] = -math.inf
            matrix.mark_deleted(deleted_positions)

    def _find_best_positions(self, scores: Array, limit: int) -> list[int]:
        """Return the rows with the highest scores, the best first, without those that are known to be deleted."""
        count = min(limit, len(scores))
        if count == 0:
            return []
        highest = self._numpy.argpartition(scores, -count)[-count:]
        positions = [position for position in highest if scores[position] > -math.inf]
        return sorted(positions, key=lambda position: scores[position], reverse=True)

    def _cache_matrix(self, owner: str, model: str, matrix: _VectorMatrix) -> None:
        """Keep a matrix as the most recently used, however large it is, and drop others until the cache fits."""
        self._matrix_cache[owner, model] = matrix
        self._matrix_cache.move_to_end((owner, model))
        while len(self._matrix_cache) > 1 and self._is_cache_too_large():
            self._matrix_cache.popitem(last=False)

    def _is_cache_too_large(self) -> bool:
        vector_count = sum(len(matrix.seqs) for matrix in self._matrix_cache.values())
        return len(self._matrix_cache) > _MAX_CACHED_MATRICES or vector_count > _MAX_CACHED_VECTORS

"""Where records are kept: in the configured store, or else in bounded memory."""

import functools
import itertools
import operator
import os
import threading
from collections import deque
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Any, Protocol

import msgspec

from segue.core.json import dumps
from segue.core.replies import Attempt
from segue.storage.ledger.totals import LABELS, MEASURES, PERIODS, Row, labels, measures

if TYPE_CHECKING:
    from segue.storage.database import Database, Sql
    from segue.storage.redis import RedisConnection

_decode = msgspec.json.Decoder(Attempt).decode


class Query(msgspec.Struct, frozen=True):
    since: float
    until: float
    where: dict[str, str]
    by: tuple[str, ...] = ()

    def holds(self, time: float, values: Row) -> bool:
        return self.since <= time < self.until and all(values[LABELS.index(k)] == v for k, v in self.where.items())

    def row(self, time: float, values: Row, measured: Row) -> Row:
        group = (int(time // PERIODS[name][0]) if name in PERIODS else values[LABELS.index(name)] for name in self.by)
        return (*group, *measured)


class Ledger(Protocol):
    async def write(self, records: list[Attempt]) -> None:
        """Keep records, all or none."""

    async def rows(self, query: Query) -> list[Row]:
        """What `totals.add_up` takes."""

    async def recent(self, query: Query, limit: int) -> list[Attempt]:
        """The last records that were written, the oldest first."""


def _fold(into: dict[Any, Row], key: tuple[Any, ...], measured: Row) -> None:
    before = into.get(key)
    into[key] = (measured[0], *map(operator.add, before[1:], measured[1:])) if before else measured


class MemoryLedger:
    """The newest records, and totals by the hour for the older ones. When those are too many, names are merged."""

    RECENT = 5000
    GROUPS = 3000

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._recent: deque[Attempt] = deque()
        self._older: dict[tuple[float, Row, int | None], Row] = {}

    async def write(self, records: list[Attempt]) -> None:
        with self._lock:
            self._recent += records
            while len(self._recent) > self.RECENT:
                record = self._recent.popleft()
                measured = measures(record)
                key = (record.time // 3600 * 3600, labels(record), measured[0])
                if len(self._older) >= self.GROUPS and key not in self._older:
                    merged = (record.purpose, "(others)", record.model, *["(others)"] * 6, record.outcome)
                    key, measured = (record.time // 86400 * 86400, merged, None), (None, *measured[1:])
                _fold(self._older, key, measured)

    def _entries(self) -> Iterator[tuple[float, Row, Row]]:
        with self._lock:
            older, recent = list(self._older.items()), list(self._recent)
        yield from ((time, values, measured) for (time, values, _), measured in older)
        yield from ((record.time, labels(record), measures(record)) for record in recent)

    async def rows(self, query: Query) -> list[Row]:
        return [query.row(*entry) for entry in self._entries() if query.holds(*entry[:2])]

    async def recent(self, query: Query, limit: int) -> list[Attempt]:
        with self._lock:
            return [record for record in self._recent if query.holds(record.time, labels(record))][-limit:]


_MIGRATIONS = [
    [
        """CREATE TABLE segue_ledger (time DOUBLE PRECISION, hour BIGINT, purpose TEXT, route TEXT, model TEXT,
        instance TEXT, session TEXT, "user" TEXT, project TEXT, key TEXT, tags TEXT, outcome TEXT, band BIGINT,
        attempts BIGINT, errors BIGINT, unpriced BIGINT, estimated BIGINT, picos BIGINT, latency DOUBLE PRECISION,
        input BIGINT, output BIGINT, cache_read BIGINT, cache_write BIGINT, reasoning BIGINT, record BYTEA)""",
        "CREATE INDEX segue_ledger_time ON segue_ledger (time)",
    ]
]
_COLUMNS = 25
_AT_ONCE = 32
"""Rows in one statement. For each statement, SQLite's thread must win the interpreter back from the calls."""


@functools.cache
def _insert(rows: int) -> str:
    marks = [", ".join(f"${row * _COLUMNS + n + 1}" for n in range(_COLUMNS)) for row in range(rows)]
    return f"INSERT INTO segue_ledger VALUES ({'), ('.join(marks)})"


def _storable(text: str | None) -> str | None:
    # PostgreSQL refuses NUL, and both refuse half a surrogate pair; one odd name must not block the ledger.
    return text if text is None or text.isprintable() else text.encode(errors="replace").decode().replace("\0", "?")


class SqlLedger:
    def __init__(self, database: "Database") -> None:
        self._database = database

    async def write(self, records: list[Attempt]) -> None:
        rows = [(r.time, int(r.time // 3600), *map(_storable, labels(r)), *measures(r), dumps(r)) for r in records]
        whole = len(rows) - len(rows) % _AT_ONCE
        groups = [list(itertools.chain(*rows[at : at + _AT_ONCE])) for at in range(0, whole, _AT_ONCE)]

        async def work(db: "Sql") -> None:
            await db.executemany(_insert(_AT_ONCE), groups)
            await db.executemany(_insert(1), rows[whole:])

        await self._database.migrate("ledger", _MIGRATIONS)
        await self._database.transaction(work)

    async def _select(self, query: Query, columns: str, ending: str) -> Any:
        await self._database.migrate("ledger", _MIGRATIONS)
        # A bound that is left out is not put in the query: for all rows, a scan is faster than the index.
        bounds = {"time >=": query.since, "time <": query.until}
        tests: dict[str, Any] = {test: bound for test, bound in bounds.items() if 0 < bound < float("inf")}
        tests |= {f'"{name}" =': _storable(value) for name, value in query.where.items()}
        where = " AND ".join(f"{test} ${n}" for n, test in enumerate(tests, 1)) or "TRUE"
        return await self._database.fetch(f"SELECT {columns} FROM segue_ledger WHERE {where} {ending}", *tests.values())

    async def rows(self, query: Query) -> list[Row]:
        groups = [f"hour / {PERIODS[name][0] // 3600}" if name in PERIODS else f'"{name}"' for name in query.by]
        grouped = ", ".join([*groups, "band"])
        sums = ", ".join(f"SUM({name})" for name in MEASURES)
        return list(await self._select(query, f"{grouped}, {sums}", f"GROUP BY {grouped}"))

    async def recent(self, query: Query, limit: int) -> list[Attempt]:
        rows = await self._select(query, "record", f"ORDER BY time DESC LIMIT {int(limit)}")
        return [_decode(row[0]) for row in reversed(rows)]


class RedisLedger:
    """A sorted set, by time. Redis cannot group, so a report reads every record in its span."""

    _KEY = "segue:ledger:1"
    _PAGE = 2000

    def __init__(self, redis: "RedisConnection") -> None:
        self._redis = redis

    async def write(self, records: list[Attempt]) -> None:
        members = [value for record in records for value in (record.time, os.urandom(4) + dumps(record))]
        await self._redis.command("ZADD", self._KEY, *members)

    async def _newest_first(self, query: Query) -> AsyncIterator[Attempt]:
        until, skip = query.until, 0
        while page := await self._redis.command(
            "ZREVRANGEBYSCORE", self._KEY, until, query.since, "LIMIT", skip, self._PAGE
        ):
            for member in page:
                record = _decode(member[4:])
                until, skip = record.time, skip + 1 if record.time == until else 1
                if query.holds(record.time, labels(record)):
                    yield record

    async def rows(self, query: Query) -> list[Row]:
        folded: dict[Any, Row] = {}
        async for record in self._newest_first(query):
            measured = measures(record)
            _fold(folded, tuple(query.row(record.time, labels(record), measured[:1])), measured)
        return [(*key[:-1], *measured) for key, measured in folded.items()]

    async def recent(self, query: Query, limit: int) -> list[Attempt]:
        found = []
        async for record in self._newest_first(query):
            found.append(record)
            if len(found) >= limit:
                break
        return found[::-1]

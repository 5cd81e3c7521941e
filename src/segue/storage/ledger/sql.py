"""The ledger in SQLite or PostgreSQL."""

import functools
import itertools
import math

import msgspec

from segue.core.json import dumps
from segue.core.offload import offload
from segue.core.records import Attempt
from segue.storage.connections.database import Database, Row, Transaction
from segue.storage.ledger.columns import (
    LABELS,
    PERIODS,
    SECONDS_PER_HOUR,
    Sums,
    find_latency_band,
    get_labels,
    measure_record,
)
from segue.storage.ledger.query import Query
from segue.storage.ledger.totals import Total, TotalsBuilder
from segue.storage.paging import map_in_pages

_MIGRATIONS = [
    [
        """CREATE TABLE segue_ledger (time DOUBLE PRECISION, hour BIGINT, purpose TEXT, route TEXT, model TEXT,
        instance TEXT, session TEXT, "user" TEXT, project TEXT, key TEXT, tags TEXT, outcome TEXT, band BIGINT,
        attempts BIGINT, errors BIGINT, unpriced BIGINT, estimated BIGINT, picos BIGINT, latency DOUBLE PRECISION,
        input BIGINT, output BIGINT, cache_read BIGINT, cache_write BIGINT, reasoning BIGINT, record BYTEA)""",
        "CREATE INDEX segue_ledger_time ON segue_ledger (time)",
    ]
]

_SUM_COLUMNS = Sums.__struct_fields__
_COLUMNS = ("time", "hour", *LABELS, "band", *_SUM_COLUMNS, "record")

_ROWS_PER_INSERT = 32
"""After each statement SQLite's thread must wait for Python's global lock, so one statement inserts many rows."""

_decode_record = msgspec.json.Decoder(Attempt).decode


class SqlLedger:
    """A `Ledger` with one row for each record: the whole record as JSON, and columns that the database can add up."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def write(self, records: list[Attempt]) -> None:
        rows = await map_in_pages(_build_row, records)
        batched_count = len(rows) - len(rows) % _ROWS_PER_INSERT
        batches = [
            list(itertools.chain(*rows[start : start + _ROWS_PER_INSERT]))
            for start in range(0, batched_count, _ROWS_PER_INSERT)
        ]

        async def insert(transaction: Transaction) -> None:
            await transaction.executemany(_build_insert(_ROWS_PER_INSERT), batches)
            await transaction.executemany(_build_insert(1), rows[batched_count:])

        await self._migrate()
        await self._database.transaction(insert)

    async def read_totals(self, query: Query) -> list[Total]:
        condition, arguments = _build_condition(query)
        grouping = ", ".join([*map(_build_group_expression, query.by), "band"])
        sums = ", ".join(f"SUM({column})" for column in _SUM_COLUMNS)
        select = f"SELECT {grouping}, {sums} FROM segue_ledger WHERE {condition} GROUP BY {grouping}"
        group_width = len(query.by)
        builder = TotalsBuilder(query.by)

        async def collect_sums(transaction: Transaction) -> None:
            async for rows in transaction.fetch_pages(select, *arguments):
                for row in rows:
                    band, latency, *counts = row[group_width:]
                    # PostgreSQL gives a sum of integers as a Decimal.
                    builder.add(tuple(row[:group_width]), band, Sums(latency, *map(int, counts)))

        await self._migrate()
        await self._database.transaction(collect_sums, read_only=True)
        return await offload(builder.build)

    async def read_latest(self, query: Query, limit: int) -> list[Attempt]:
        condition, arguments = _build_condition(query)
        select = f"SELECT record FROM segue_ledger WHERE {condition} ORDER BY time DESC LIMIT {int(limit)}"

        async def read_records(transaction: Transaction) -> list[Attempt]:
            records: list[Attempt] = []
            async for rows in transaction.fetch_pages(select, *arguments):
                records.extend([_decode_record(data) for (data,) in rows])
            records.reverse()
            return records

        await self._migrate()
        return await self._database.transaction(read_records, read_only=True)

    async def _migrate(self) -> None:
        await self._database.migrate("ledger", _MIGRATIONS)


def _build_row(record: Attempt) -> Row:
    """Return a record's values for `_COLUMNS`."""
    hour = int(record.time // SECONDS_PER_HOUR)
    labels = map(_make_storable, get_labels(record))
    numbers = msgspec.structs.astuple(measure_record(record))
    return (record.time, hour, *labels, find_latency_band(record), *numbers, dumps(record))


def _make_storable(label: str | None) -> str | None:
    """Put `?` in place of what a text column refuses, so that one odd name cannot block the whole ledger.

    PostgreSQL refuses NUL, and both databases refuse half of a surrogate pair.
    """
    if label is None or label.isprintable():
        return label
    return label.encode(errors="replace").decode().replace("\0", "?")


@functools.cache
def _build_insert(row_count: int) -> str:
    """Build the statement that inserts this many rows."""
    columns = ", ".join(f'"{column}"' for column in _COLUMNS)
    parameter_numbers = itertools.count(1)
    rows = []
    for _ in range(row_count):
        parameters = ", ".join(f"${next(parameter_numbers)}" for _ in _COLUMNS)
        rows.append(f"({parameters})")
    return f"INSERT INTO segue_ledger ({columns}) VALUES {', '.join(rows)}"


def _build_condition(query: Query) -> tuple[str, list[object]]:
    """Build the condition of a query's WHERE clause, and the values of its parameters."""
    comparisons: dict[str, object] = {}
    # A time that excludes nothing is left out. To read every row, a scan is faster than the index.
    if 0 < query.since < math.inf:
        comparisons["time >="] = query.since
    if 0 < query.until < math.inf:
        comparisons["time <"] = query.until
    for label, value in query.where.items():
        comparisons[f'"{label}" ='] = _make_storable(value)
    if not comparisons:
        return "TRUE", []
    conditions = [f"{comparison} ${number}" for number, comparison in enumerate(comparisons, start=1)]
    return " AND ".join(conditions), list(comparisons.values())


def _build_group_expression(name: str) -> str:
    """Build the SQL for a label, or for the number of a period."""
    if name not in PERIODS:
        return f'"{name}"'
    hours_per_period = PERIODS[name].seconds // SECONDS_PER_HOUR
    return f"hour / {hours_per_period}"

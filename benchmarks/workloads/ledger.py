"""Fills a SQLite ledger with a month of records, for the benchmarks of usage reports."""

import asyncio
import contextlib
import random
import sqlite3
from pathlib import Path

from benchmarks.contenders.segue import MODELS, open_client
from benchmarks.harness.timing import run_calls
from benchmarks.upstream.process import Upstream
from benchmarks.workloads import PROMPT

_REAL_CALLS = 5000
_CONCURRENCY = 200
_USERS = 100
_PURPOSES = ("main", "main", "summary", "memory")
_SECONDS_PER_HOUR = 3600
_SPAN_SECONDS = 29 * 24 * _SECONDS_PER_HOUR


def fill_ledger(database: Path, records: int) -> None:
    """Make 5,000 real calls, and copy their records into the past until there are `records` of them."""
    with Upstream("benchmarks.upstream.scripts:answer_after_varied_delay") as upstream:
        asyncio.run(_make_calls(upstream.url, database))
    _copy_records(database, copies=records // _REAL_CALLS)


async def _make_calls(upstream_url: str, database: Path) -> None:
    rng = random.Random(1)
    models = list(MODELS.values())
    async with open_client(upstream_url, store=f"sqlite:///{database}") as client:

        async def call(_: int) -> None:
            user = f"user-{rng.randrange(_USERS)}"
            await client.achat(PROMPT, model=rng.choice(models), purpose=rng.choice(_PURPOSES), user=user)

        await run_calls(call, _REAL_CALLS, _CONCURRENCY)


def _copy_records(database: Path, copies: int) -> None:
    """Replace the records with copies that are spread evenly over the span, the oldest first."""
    with contextlib.closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("CREATE TEMP TABLE originals AS SELECT * FROM segue_ledger")
        connection.execute("DELETE FROM segue_ledger")
        connection.execute("UPDATE originals SET time = time - ?", [_SPAN_SECONDS])
        for _ in range(copies):
            connection.execute("UPDATE originals SET time = time + ?", [_SPAN_SECONDS / copies])
            connection.execute("UPDATE originals SET hour = CAST(time / ? AS INTEGER)", [_SECONDS_PER_HOUR])
            connection.execute("INSERT INTO segue_ledger SELECT * FROM originals")

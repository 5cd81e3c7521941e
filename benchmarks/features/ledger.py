"""The cost of the ledger: of writing a call's record, and of a report over many records."""

import asyncio
import contextlib
import sqlite3

import segue
from benchmarks.contenders.segue import CHAT_MODEL, open_client
from benchmarks.features import Comparison, Setup
from benchmarks.harness.timing import make_timer, measure_in_turns
from benchmarks.workloads.ledger import fill_ledger

_SUMS = "COUNT(*), SUM(errors), SUM(picos), SUM(input), SUM(output), SUM(cache_read), AVG(latency)"


def measure_reports(setup: Setup) -> list[Comparison]:
    """Compare a report over a million records with a query that gives only counts and sums."""
    records = setup.choose_size(1_000_000)
    path = setup.folder / "ledger.db"
    fill_ledger(path, records)
    with (
        open_client(setup.upstream_url, store=f"sqlite:///{path}") as client,
        contextlib.closing(sqlite3.connect(path)) as connection,
    ):

        def compare(field: str) -> Comparison:
            query = f'SELECT "{field}", {_SUMS} FROM segue_ledger GROUP BY "{field}"'
            timers = {
                "report": make_timer(lambda: client.usage(field)),
                "query": make_timer(lambda: connection.execute(query).fetchall()),
            }
            costs = measure_in_turns(timers, setup.choose_rounds(3))
            title = f"A report by {field} over {records:,} records"
            return Comparison(title, costs["report"], "bare SQL", costs["query"])

        return [compare("purpose"), compare("user")]


def measure_recording(setup: Setup) -> list[Comparison]:
    """Compare a small call with a SQLite ledger and metrics with one of a default client, whose ledger is in memory."""
    calls = setup.choose_size(2000)
    default_client = open_client(setup.upstream_url)
    recording_client = open_client(setup.upstream_url, store=setup.build_sqlite_url("calls"))
    assert recording_client.metrics  # Metrics count from the first time that they are asked for.

    async def make_calls(client: segue.Client) -> None:
        async with client:  # Closing it writes the last records.
            for _ in range(calls):
                await client.achat("Hi", model=CHAT_MODEL)

    timers = {
        "recording": make_timer(lambda: asyncio.run(make_calls(recording_client))),
        "default": make_timer(lambda: asyncio.run(make_calls(default_client))),
    }
    costs = measure_in_turns(timers, setup.choose_rounds(7))
    title = "A small call with a SQLite ledger and metrics"
    return [Comparison(title, costs["recording"] / calls, "default settings", costs["default"] / calls)]

"""PostgreSQL, through a pool of asyncpg connections for each event loop."""

from collections.abc import Sequence
from typing import Any, TypeVar

from segue.core.bridge import PerLoop
from segue.core.extras import require
from segue.core.secret import Secret
from segue.storage.database import Database, Mode, Row, Work
from segue.storage.failures import guarded

T = TypeVar("T")

_MIGRATION_LOCK = int.from_bytes(b"segue")


class Postgres(Database):
    """A database on a server that processes and machines share."""

    def __init__(self, url: str) -> None:
        super().__init__()
        self._url = Secret(url)
        self._pools: PerLoop[Any] = PerLoop(self._pool, lambda pool: pool.close())

    def _pool(self) -> Any:
        return require("asyncpg", "postgres").create_pool(
            self._url, min_size=0, max_size=10, timeout=10, command_timeout=60, reset=_keep_state
        )

    async def _run(self, work: Work[T], mode: Mode) -> T:
        driver = require("asyncpg", "postgres")
        # A malformed URL is a ValueError, and a timeout an OSError.
        failures = (driver.PostgresError, driver.InterfaceError, driver.InternalClientError, OSError, ValueError)
        return await guarded(self._transact(work, mode), failures, "PostgreSQL", self._url)

    async def _transact(self, work: Work[T], mode: Mode) -> T:
        pool = await self._pools.get()
        await pool  # This sets it up, once.
        async with pool.acquire() as connection:
            if mode == "statement":
                return await work(_Statements(connection))
            isolation = "repeatable_read" if mode == "read" else "read_committed"
            async with connection.transaction(isolation=isolation, readonly=mode == "read"):
                if mode == "migrate":
                    await connection.execute("SELECT pg_advisory_xact_lock($1)", _MIGRATION_LOCK)
                return await work(_Statements(connection))

    async def close(self) -> None:
        await self._pools.close()


async def _keep_state(connection: object) -> None:
    """Saves the query with which asyncpg resets a connection after each use: nothing here outlasts a transaction."""


class _Statements:
    def __init__(self, connection: Any) -> None:
        self._connection = connection

    async def execute(self, sql: str, *args: object) -> int:
        count = (await self._connection.execute(_translated(sql), *args)).rpartition(" ")[2]  # As in "UPDATE 3".
        return int(count) if count.isdigit() else 0

    async def fetch(self, sql: str, *args: object) -> Sequence[Row]:
        rows: list[Row] = await self._connection.fetch(_translated(sql), *args)
        return rows

    async def executemany(self, sql: str, rows: Sequence[Row]) -> None:
        if rows:
            await self._connection.executemany(_translated(sql), rows)


def _translated(sql: str) -> str:
    return sql.replace("$now", "date_part('epoch', clock_timestamp())")

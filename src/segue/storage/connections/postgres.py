"""PostgreSQL, through one pool of asyncpg connections for each event loop."""

from collections.abc import AsyncIterator, Sequence
from typing import Any, TypeVar

from segue.core.extras import require
from segue.core.per_loop import PerLoop
from segue.core.secret import Secret
from segue.storage.connections.database import Database, Mode, Row, Work
from segue.storage.connections.failures import translate_errors
from segue.storage.paging import PAGE_SIZE

T = TypeVar("T")

_MAX_CONNECTIONS = 10
_CONNECT_TIMEOUT_SECONDS = 10
_STATEMENT_TIMEOUT_SECONDS = 60
_MIGRATION_LOCK_ID = int.from_bytes(b"segue")


class Postgres(Database):
    """A database on a server, which processes on several machines can share."""

    def __init__(self, url: str) -> None:
        super().__init__()
        self._url = Secret(url)
        self._pools: PerLoop[Any] = PerLoop(self._create_pool, lambda pool: pool.close())

    async def close(self) -> None:
        await self._pools.close()

    def _create_pool(self) -> Any:
        return require("asyncpg", "postgres").create_pool(
            self._url,
            min_size=0,
            max_size=_MAX_CONNECTIONS,
            timeout=_CONNECT_TIMEOUT_SECONDS,
            command_timeout=_STATEMENT_TIMEOUT_SECONDS,
            reset=_skip_reset,
        )

    async def _run(self, work: Work[T], mode: Mode) -> T:
        asyncpg = require("asyncpg", "postgres")
        driver_errors = (
            asyncpg.PostgresError,
            asyncpg.InterfaceError,
            asyncpg.InternalClientError,
            OSError,  # This includes timeouts.
            ValueError,  # A malformed URL.
        )
        return await translate_errors(self._run_on_connection(work, mode), driver_errors, "PostgreSQL", self._url)

    async def _run_on_connection(self, work: Work[T], mode: Mode) -> T:
        """Take a connection from this loop's pool, and run `work` in the kind of transaction that `mode` asks for."""
        pool = await self._pools.get()
        await pool  # The first await sets the pool up, and later ones do nothing.
        async with pool.acquire() as connection:
            transaction = _PostgresTransaction(connection)
            if mode == "statement":
                return await work(transaction)
            read_only = mode == "read"
            isolation = "repeatable_read" if read_only else "read_committed"
            async with connection.transaction(isolation=isolation, readonly=read_only):
                if mode == "migrate":
                    await connection.execute("SELECT pg_advisory_xact_lock($1)", _MIGRATION_LOCK_ID)
                return await work(transaction)


async def _skip_reset(connection: object) -> None:
    """Do nothing in place of the query with which asyncpg resets a connection after each use.

    Segue sets nothing on a connection that lasts longer than a transaction.
    """


class _PostgresTransaction:
    """A `Transaction` on an asyncpg connection."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection

    async def execute(self, sql: str, *args: object) -> int:
        status = await self._connection.execute(_translate_sql(sql), *args)
        last_word = status.rpartition(" ")[2]  # A status is like "UPDATE 3" or "CREATE TABLE".
        return int(last_word) if last_word.isdigit() else 0

    async def executemany(self, sql: str, rows: Sequence[Row]) -> None:
        if rows:
            await self._connection.executemany(_translate_sql(sql), rows)

    async def fetch(self, sql: str, *args: object) -> Sequence[Row]:
        rows: list[Row] = await self._connection.fetch(_translate_sql(sql), *args)
        return rows

    async def fetch_pages(self, sql: str, *args: object) -> AsyncIterator[Sequence[Row]]:
        cursor = await self._connection.cursor(_translate_sql(sql), *args)
        while page := await cursor.fetch(PAGE_SIZE):
            yield page


def _translate_sql(sql: str) -> str:
    """Rewrite `$now` in PostgreSQL's dialect."""
    return sql.replace("$now", "date_part('epoch', clock_timestamp())")

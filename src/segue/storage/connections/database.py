"""One interface to SQLite and PostgreSQL, so that each query is written once.

Parameters are `$1`, `$2` and so on. `$now` is the database's clock, in seconds since the epoch. The column types
`TEXT`, `BYTEA`, `BIGINT` and `DOUBLE PRECISION` work in both databases.
"""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from typing import Any, Literal, Protocol, TypeVar

from segue.storage.connections.failures import require_known_version

T = TypeVar("T")

Row = Sequence[Any]

Migrations = Sequence[Sequence[str]]
"""For each version of a component's tables, from 1 on, the statements that make it from the version before."""

Mode = Literal["statement", "read", "write", "migrate"]
"""How work runs: as one statement without a transaction, or in a transaction that reads, writes or migrates."""

_SET_VERSION = "INSERT INTO segue_versions VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET version = $2"


class Transaction(Protocol):
    """Runs the statements of one transaction."""

    async def execute(self, sql: str, *args: object) -> int:
        """Run one statement, and return the number of rows that it changed."""

    async def executemany(self, sql: str, rows: Sequence[Row]) -> None:
        """Run one statement once for each row of parameters."""

    async def fetch(self, sql: str, *args: object) -> Sequence[Row]:
        """Run one query, and return its rows."""

    def fetch_pages(self, sql: str, *args: object) -> AsyncIterator[Sequence[Row]]:
        """Run one query that may have very many rows, and yield them a page at a time.

        Handling a page does not hold up the event loop for long. On SQLite it happens on the worker thread. On
        PostgreSQL other tasks run while the next page is fetched.
        """


Work = Callable[[Transaction], Coroutine[Any, Any, T]]
"""The body of a transaction."""


class Database(ABC):
    """A SQL database that any event loop can use. It connects on first use, and fails with `StoreError`."""

    def __init__(self) -> None:
        self._migrated_components: set[str] = set()

    @abstractmethod
    async def _run(self, work: Work[T], mode: Mode) -> T:
        """Run `work` on one connection. Only one migration may run at a time, over all processes."""

    @abstractmethod
    async def close(self) -> None:
        """Close the connections. A later call opens them again."""

    async def execute(self, sql: str, *args: object) -> int:
        """Run one statement, and return the number of rows that it changed."""
        return await self._run(lambda transaction: transaction.execute(sql, *args), "statement")

    async def executemany(self, sql: str, rows: Sequence[Row]) -> None:
        """Run one statement once for each row of parameters. If one fails, all are undone."""
        await self._run(lambda transaction: transaction.executemany(sql, rows), "write")

    async def fetch(self, sql: str, *args: object) -> Sequence[Row]:
        """Run one query, and return its rows."""
        return await self._run(lambda transaction: transaction.fetch(sql, *args), "statement")

    async def transaction(self, work: Work[T], *, read_only: bool = False) -> T:
        """Run `work` in a transaction, which an exception undoes. It may await only the `Transaction` it is given.

        A read-only transaction sees the database as it was at one moment. On PostgreSQL writers run at the same time,
        so writers that must wait for each other begin by updating the same row.
        """
        return await self._run(work, "read" if read_only else "write")

    async def migrate(self, component: str, migrations: Migrations) -> None:
        """Bring a component's tables up to date. Never change a released migration: add another.

        After its first success this costs nothing, so call it before each use of the tables.
        """
        if component in self._migrated_components:
            return
        await self._run(lambda transaction: _apply_migrations(transaction, component, migrations), "migrate")
        self._migrated_components.add(component)


async def _apply_migrations(transaction: Transaction, component: str, migrations: Migrations) -> None:
    """Run the migrations that come after the component's stored version."""
    await transaction.execute("CREATE TABLE IF NOT EXISTS segue_versions (name TEXT PRIMARY KEY, version BIGINT)")
    rows = await transaction.fetch("SELECT version FROM segue_versions WHERE name = $1", component)
    stored_version = rows[0][0] if rows else 0
    require_known_version(component, stored_version, len(migrations))
    for version, statements in enumerate(migrations[stored_version:], start=stored_version + 1):
        for statement in statements:
            await transaction.execute(statement)
        await transaction.execute(_SET_VERSION, component, version)

"""One way to talk to SQLite and PostgreSQL, so that each query is written once.

Parameters are `$1`, `$2` and so on, and `$now` is the database's clock in seconds since the epoch. The column types
`TEXT`, `BYTEA`, `BIGINT` and `DOUBLE PRECISION` work in both.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, Literal, Protocol, TypeVar

from segue.storage.failures import too_new

T = TypeVar("T")
Row = Sequence[Any]
Mode = Literal["statement", "read", "write", "migrate"]


class Sql(Protocol):
    """What a transaction can do."""

    async def execute(self, sql: str, *args: object) -> int:
        """Run one statement, and return the number of rows that it changed."""

    async def fetch(self, sql: str, *args: object) -> Sequence[Row]:
        """Run one query, and return its rows."""

    async def executemany(self, sql: str, rows: Sequence[Row]) -> None:
        """Run one statement for each row of parameters."""


Work = Callable[[Sql], Coroutine[Any, Any, T]]


class Database(ABC):
    """A SQL database, usable from any event loop. It connects on first use, and fails with `StoreError`."""

    def __init__(self) -> None:
        self._migrated: set[str] = set()

    @abstractmethod
    async def _run(self, work: Work[T], mode: Mode) -> T:
        """Run `work` on one connection: in a transaction, unless it is one statement. Migrations take turns."""

    @abstractmethod
    async def close(self) -> None:
        """Close connections. A later call opens them again."""

    async def execute(self, sql: str, *args: object) -> int:
        """Run one statement, and return the number of rows that it changed."""
        return await self._run(lambda db: db.execute(sql, *args), "statement")

    async def fetch(self, sql: str, *args: object) -> Sequence[Row]:
        """Run one query, and return its rows."""
        return await self._run(lambda db: db.fetch(sql, *args), "statement")

    async def executemany(self, sql: str, rows: Sequence[Row]) -> None:
        """Run one statement for each row of parameters, for all or for none."""
        await self._run(lambda db: db.executemany(sql, rows), "write")

    async def transaction(self, work: Work[T], *, read_only: bool = False) -> T:
        """Run `work`, which may await nothing but the `Sql` it is given. An exception undoes it.

        A read-only transaction sees one moment. Writers run side by side on PostgreSQL, so those that must take turns
        begin by updating the same row.
        """
        return await self._run(work, "read" if read_only else "write")

    async def migrate(self, name: str, steps: Sequence[Sequence[str]]) -> None:
        """Bring a component's tables up to date. Step N holds the statements that make version N; only add steps.

        After the first success this costs nothing, so call it before each use.
        """
        if name in self._migrated:
            return

        async def work(db: Sql) -> None:
            await db.execute("CREATE TABLE IF NOT EXISTS segue_versions (name TEXT PRIMARY KEY, version BIGINT)")
            rows = await db.fetch("SELECT version FROM segue_versions WHERE name = $1", name)
            stored = rows[0][0] if rows else 0
            if stored > len(steps):
                raise too_new(name, stored, len(steps))
            for version, step in enumerate(steps[stored:], stored + 1):
                for statement in step:
                    await db.execute(statement)
                await db.execute(
                    "INSERT INTO segue_versions VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET version = $2",
                    name,
                    version,
                )

        await self._run(work, "migrate")
        self._migrated.add(name)

"""Access keys in SQLite or PostgreSQL."""

from segue.storage.connections.database import Database

_MIGRATIONS = [["CREATE TABLE segue_keys (name TEXT PRIMARY KEY, digest TEXT UNIQUE, record BYTEA)"]]


class SqlKeys:
    """A `KeyTable` with one row for each key."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, name: str, digest: str, record: bytes) -> bool:
        await self._migrate()
        insert = "INSERT INTO segue_keys VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"
        inserted_rows = await self._database.execute(insert, name, digest, record)
        return inserted_rows > 0

    async def put(self, name: str, record: bytes) -> None:
        await self._migrate()
        await self._database.execute("UPDATE segue_keys SET record = $2 WHERE name = $1", name, record)

    async def get(self, digest: str) -> bytes | None:
        await self._migrate()
        rows = await self._database.fetch("SELECT record FROM segue_keys WHERE digest = $1", digest)
        return rows[0][0] if rows else None

    async def all(self) -> list[bytes]:
        await self._migrate()
        rows = await self._database.fetch("SELECT record FROM segue_keys")
        return [record for (record,) in rows]

    async def _migrate(self) -> None:
        await self._database.migrate("keys", _MIGRATIONS)

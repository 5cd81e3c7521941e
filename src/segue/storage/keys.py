"""Where access keys are kept: each as a record, found by its name or by the digest of its secret."""

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from segue.storage.database import Database
    from segue.storage.redis import RedisConnection


class KeyTable(Protocol):
    """The stored keys. A record is bytes that the table does not read."""

    async def add(self, name: str, digest: str, record: bytes) -> bool:
        """Store a new key. Return False if the name is taken."""

    async def put(self, name: str, record: bytes) -> None:
        """Replace the record of a key."""

    async def get(self, digest: str) -> bytes | None:
        """Return the record of the key whose secret has this digest."""

    async def all(self) -> list[bytes]:
        """Return every record."""


class SqlKeys:
    _MIGRATIONS = [["CREATE TABLE segue_keys (name TEXT PRIMARY KEY, digest TEXT UNIQUE, record BYTEA)"]]

    def __init__(self, database: "Database") -> None:
        self._database = database

    async def _ready(self) -> "Database":
        await self._database.migrate("keys", self._MIGRATIONS)
        return self._database

    async def add(self, name: str, digest: str, record: bytes) -> bool:
        insert = "INSERT INTO segue_keys VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"
        return bool(await (await self._ready()).execute(insert, name, digest, record))

    async def put(self, name: str, record: bytes) -> None:
        await (await self._ready()).execute("UPDATE segue_keys SET record = $2 WHERE name = $1", name, record)

    async def get(self, digest: str) -> bytes | None:
        rows = await (await self._ready()).fetch("SELECT record FROM segue_keys WHERE digest = $1", digest)
        return rows[0][0] if rows else None

    async def all(self) -> list[bytes]:
        return [row[0] for row in await (await self._ready()).fetch("SELECT record FROM segue_keys")]


class RedisKeys:
    _RECORDS, _NAMES = "segue:{keys}:1:records", "segue:{keys}:1:names"
    _ADD = (
        "return redis.call('HSETNX', KEYS[1], ARGV[1], ARGV[3]) == 1 and redis.call('HSET', KEYS[2], ARGV[2], ARGV[1])"
    )

    def __init__(self, redis: "RedisConnection") -> None:
        self._command = redis.command

    async def add(self, name: str, digest: str, record: bytes) -> bool:
        return bool(await self._command("EVAL", self._ADD, 2, self._RECORDS, self._NAMES, name, digest, record))

    async def put(self, name: str, record: bytes) -> None:
        await self._command("HSET", self._RECORDS, name, record)

    async def get(self, digest: str) -> bytes | None:
        name = await self._command("HGET", self._NAMES, digest)
        return name and await self._command("HGET", self._RECORDS, name)  # type: ignore[no-any-return]

    async def all(self) -> list[bytes]:
        return list(await self._command("HVALS", self._RECORDS))

"""The gateway's keys. Only a digest of each is stored, and a revoked one keeps its row, so its name is never reused."""

import asyncio
import hashlib
import re
import secrets
import time
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from segue.config.settings import Budget
from segue.core.errors import ConfigError, InputError
from segue.core.json import dumps
from segue.core.requests import suggest
from segue.routing.limits import Caps
from segue.stores.backends import Backends

if TYPE_CHECKING:
    from segue.stores.database import Database
    from segue.stores.redis import RedisConnection

FRESH = 0.5
"""Seconds for which a gateway goes by what it has read. A change waits as long, so it is in force when it returns."""


class Key(Struct, frozen=True, kw_only=True):
    """What the holder of a key may do."""

    name: str
    admin: bool = False
    """It also opens the page and the metrics."""
    routes: tuple[str, ...] = ()
    """The routes and models that it may ask for, with `*` for any text. None listed: all that are served."""
    caps: Caps = Caps()
    budgets: tuple[Budget, ...] = ()
    created: float = 0
    revoked: bool = False


_decode = msgspec.json.Decoder(Key).decode


def digest(secret: str) -> str:
    """A key is 256 random bits, so a fast hash is enough, and the time of a look-up tells nothing about it."""
    return hashlib.sha256(secret.encode()).hexdigest()


class _Sql:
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


class _Redis:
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


class Keys:
    """The keys in a client's store. The memory store has none."""

    def __init__(self, backends: Backends) -> None:
        database, redis = backends.database(), backends.store_redis()
        self._table = _Sql(database) if database else _Redis(redis) if redis else None

    async def create(self, key: Key) -> str:
        """Store a new key, and give its secret, which cannot be had again."""
        if self._table is None:
            raise ConfigError("Keys need a store that lasts. Set `store` to SQLite, PostgreSQL or Redis.")
        if not re.fullmatch(r"[\w.@-]{1,64}", key.name):
            raise InputError("A key's name is 1 to 64 letters, digits and . _ - @.")
        secret = f"sk-segue-{secrets.token_hex(32)}"
        if not await self._table.add(key.name, digest(secret), dumps(replace(key, created=time.time()))):
            raise InputError(f"There is or was a key named {key.name}. Spend and sessions go by name, so take another.")
        await asyncio.sleep(FRESH)
        return secret

    async def revoke(self, name: str) -> None:
        """Refuse a key from now on. Requests that are under way go on."""
        keys = {key.name: key for key in await self.all()}
        if self._table is None or name not in keys:
            raise InputError(f"There is no key named {name}.{suggest(name, keys)}")
        await self._table.put(name, dumps(replace(keys[name], revoked=True)))
        await asyncio.sleep(FRESH)

    async def all(self) -> list[Key]:
        """Every key, the oldest first."""
        return sorted(map(_decode, await self._table.all()), key=lambda key: key.created) if self._table else []

    async def find(self, digest: str) -> Key | None:
        record = self._table and await self._table.get(digest)
        return _decode(record) if record else None

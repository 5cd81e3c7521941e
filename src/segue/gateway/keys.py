"""The gateway's keys. Only a digest of each is stored, and a revoked one keeps its row, so its name is never reused."""

import asyncio
import hashlib
import re
import secrets
import time

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from segue.config.settings import Budget
from segue.core.errors import ConfigError, InputError, suggest
from segue.core.json import dumps
from segue.routing.limits import RateLimits
from segue.storage import Storage

FRESH = 0.5
"""Seconds for which a gateway goes by what it has read. A change waits as long, so it is in force when it returns."""


class Key(Struct, frozen=True, kw_only=True):
    """What the holder of a key may do."""

    name: str
    admin: bool = False
    """It also opens the page and the metrics."""
    routes: tuple[str, ...] = ()
    """The routes and models that it may ask for, with `*` for any text. None listed: all that are served."""
    caps: RateLimits = RateLimits()
    budgets: tuple[Budget, ...] = ()
    created: float = 0
    revoked: bool = False


_decode = msgspec.json.Decoder(Key).decode


def digest(secret: str) -> str:
    """A key is 256 random bits, so a fast hash is enough, and the time of a look-up tells nothing about it."""
    return hashlib.sha256(secret.encode()).hexdigest()


class Keys:
    """The keys in a client's store. The memory store has none."""

    def __init__(self, storage: Storage) -> None:
        self._table = storage.keys()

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

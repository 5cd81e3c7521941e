"""The keys that callers sign in with.

The store holds only a digest of each secret. A revoked key keeps its row, so its name is never used again.
"""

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

KEY_CACHE_SECONDS = 0.5
"""How long a gateway trusts what it has read about a key. A change waits as long, so it is in force on return."""

_SECRET_BYTES = 32
_VALID_NAME = re.compile(r"[\w.@-]{1,64}")


class Key(Struct, frozen=True, kw_only=True):
    """What the holder of a key may do."""

    name: str
    """The name under which its spending and its sessions are kept."""
    admin: bool = False
    """It also opens the page and the metrics."""
    routes: tuple[str, ...] = ()
    """The routes and models that it may ask for, with `*` for any text. If empty, it may ask for any."""
    caps: RateLimits = RateLimits()
    """Its limits on requests a minute, tokens a minute, and requests at once."""
    budgets: tuple[Budget, ...] = ()
    """Its limits on spending."""
    created: float = 0
    """When it was made, in seconds since the epoch."""
    revoked: bool = False


_decode_key = msgspec.json.Decoder(Key).decode


def hash_secret(secret: str) -> str:
    """Compute the digest under which a key is stored.

    A secret is 256 random bits. So a fast hash is enough, and the time that a look-up takes tells nothing about it.
    """
    return hashlib.sha256(secret.encode()).hexdigest()


class Keys:
    """The keys in a client's store. The memory store has none."""

    def __init__(self, storage: Storage) -> None:
        self._table = storage.keys()

    async def create(self, key: Key) -> str:
        """Store a new key, and return its secret. The secret cannot be read again later.

        Args:
            key: The name of the key, and what it may do.

        Raises:
            ConfigError: The store is in memory.
            InputError: The name is not valid, or has been used before.

        Example:
            ```python
            secret = await gateway.keys.create(Key(name="shop", routes=("cheap",)))
            ```
        """
        if self._table is None:
            raise ConfigError("Keys need a store that lasts. Set `store` to SQLite, PostgreSQL or Redis.")
        if not _VALID_NAME.fullmatch(key.name):
            raise InputError("A key's name is 1 to 64 letters, digits and . _ - @.")
        secret = f"sk-segue-{secrets.token_hex(_SECRET_BYTES)}"
        record = dumps(replace(key, created=time.time()))
        was_added = await self._table.add(key.name, hash_secret(secret), record)
        if not was_added:
            raise InputError(f"There is or was a key named {key.name}. Spend and sessions go by name, so take another.")
        await asyncio.sleep(KEY_CACHE_SECONDS)
        return secret

    async def revoke(self, name: str) -> None:
        """Refuse a key from now on. Requests that are under way go on.

        Args:
            name: The name of the key.

        Raises:
            InputError: There is no such key.
        """
        keys = {key.name: key for key in await self.all()}
        if self._table is None or name not in keys:
            raise InputError(f"There is no key named {name}.{suggest(name, keys)}")
        await self._table.put(name, dumps(replace(keys[name], revoked=True)))
        await asyncio.sleep(KEY_CACHE_SECONDS)

    async def all(self) -> list[Key]:
        """List every key, revoked ones included. The oldest comes first."""
        if self._table is None:
            return []
        keys = map(_decode_key, await self._table.all())
        return sorted(keys, key=lambda key: key.created)

    async def find(self, digest: str) -> Key | None:
        """Find the key whose secret has this digest."""
        if self._table is None:
            return None
        record = await self._table.get(digest)
        return _decode_key(record) if record else None

"""Sessions in Redis. Each method is one call of the script `redis.lua`, which makes it atomic."""

import asyncio
import functools
import itertools
import math
import secrets
from importlib import resources
from typing import Any

from segue.core.bridge import PerLoop
from segue.core.extras import require
from segue.core.json import Json, dumps
from segue.core.messages import Message
from segue.core.secret import Secret
from segue.storage.encoding import decode_fields, decode_message, decode_name, digest, encode_fields, encode_name
from segue.storage.failures import guarded, too_new
from segue.storage.sessions.protocol import Head


class RedisConnection:
    """One Redis server, usable from any event loop. It connects on first use, and fails with `StoreError`."""

    def __init__(self, url: str) -> None:
        self._url = Secret(url)
        self._clients: PerLoop[Any] = PerLoop(self._connect, lambda client: client.aclose())

    def _connect(self) -> Any:
        # A pool made this way never sends a command twice, which would report a stored append as refused. The driver's
        # timeout is off: it is built on `asyncio.wait_for`, which on Python 3.11 can swallow a cancellation.
        options = {"max_connections": 32, "timeout": None, "socket_connect_timeout": 10, "socket_timeout": None}
        driver = require("redis.asyncio", "redis")
        return driver.Redis.from_pool(driver.BlockingConnectionPool.from_url(self._url, **options))

    async def command(self, *arguments: object, seconds: float = 60) -> Any:
        """Run one command."""

        async def call() -> Any:
            async with asyncio.timeout(seconds):
                return await (await self._clients.get()).execute_command(*arguments)

        # A malformed URL is a ValueError, and an unknown option in it a TypeError.
        failures = (require("redis", "redis").RedisError, OSError, ValueError, TypeError)
        return await guarded(call(), failures, "Redis", self._url)

    async def close(self) -> None:
        await self._clients.close()


class RedisStore:
    """A `Store` on one Redis server. It is as durable as the server's own persistence settings make it."""

    def __init__(self, url: str) -> None:
        self._redis = RedisConnection(url)

    async def create(self, id: str, user: str | None, fields: Json) -> Head:
        owner = ["", ""] if user is None else [digest(user), encode_name(user)]
        return _head(await self._call("create", id, encode_name(id), secrets.token_hex(8), *owner, *_pairs(fields)))

    async def read(self, id: str, epoch: str = "", start: int = 0) -> tuple[Head, list[Message]] | None:
        head, bodies = await self._call("read", id, epoch, start)
        return (_head(head), [decode_message(body) for body in bodies]) if head else None

    async def append(self, id: str, epoch: str, length: int, messages: list[Message], fields: Json) -> bool:
        return bool(
            await self._call("append", id, epoch, length, len(messages), *map(dumps, messages), *_pairs(fields))
        )

    async def update(self, id: str, fields: Json) -> None:
        await self._call("update", id, *_pairs(fields))

    async def clear(self, id: str, fields: Json) -> None:
        await self._call("clear", id, secrets.token_hex(8), *_pairs(fields))

    async def delete(self, id: str) -> bool:
        return bool(await self._call("delete", id))

    async def heads(self, user: str | None = None) -> list[Head]:
        heads = await self._call("heads", "", "" if user is None else digest(user))
        return sorted(map(_head, heads), key=lambda head: -head.updated)

    async def lease(self, id: str, holder: str, seconds: float) -> bool:
        return bool(await self._call("lease", id, digest(holder), math.ceil(seconds * 1000)))

    async def release(self, id: str, holder: str) -> None:
        await self._call("release", id, digest(holder))

    async def close(self) -> None:
        await self._redis.close()

    async def _call(self, method: str, id: str, *args: object) -> Any:
        stored, known, *result = await self._redis.command("EVAL", _source(), 0, method, digest(id), *args)
        if stored > known:
            raise too_new("sessions", stored, known)
        return result[0] if result else None


@functools.cache
def _source() -> bytes:
    return resources.files("segue.storage").joinpath("redis.lua").read_bytes()


def _pairs(fields: Json) -> list[bytes]:
    return [*itertools.chain.from_iterable((b"." + name, value) for name, value in encode_fields(fields).items())]


def _head(pairs: list[bytes]) -> Head:
    stored = dict(zip(pairs[::2], pairs[1::2], strict=True))
    return Head(
        id=decode_name(stored[b"id"]),
        epoch=stored[b"epoch"].decode(),
        length=int(stored[b"length"]),
        created=float(stored[b"created"]),
        updated=float(stored[b"updated"]),
        user=decode_name(stored[b"user"]) if stored[b"owner"] else None,
        fields=decode_fields({name[1:]: value for name, value in stored.items() if name.startswith(b".")}),
    )

"""A cache in Redis, which processes share."""

import contextlib

from segue.core.errors import StoreError
from segue.storage.connections.redis import RedisConnection

_TIMEOUT_SECONDS = 1


class RedisCache:
    """A `Cache` whose entries Redis itself expires."""

    def __init__(self, redis: RedisConnection) -> None:
        self._redis = redis

    async def get(self, key: str) -> bytes | None:
        try:
            data: bytes | None = await self._redis.command("GET", key, seconds=_TIMEOUT_SECONDS)
        except StoreError:
            return None
        return data

    async def put(self, key: str, data: bytes, seconds: float) -> None:
        milliseconds = max(int(seconds * 1000), 1)  # Redis refuses a lifetime of 0.
        with contextlib.suppress(StoreError):
            await self._redis.command("SET", key, data, "PX", milliseconds, seconds=_TIMEOUT_SECONDS)

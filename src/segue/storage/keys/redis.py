"""Access keys in Redis."""

from segue.storage.connections.redis import RedisConnection

_RECORDS_BY_NAME = "segue:{keys}:1:records"
_NAMES_BY_DIGEST = "segue:{keys}:1:names"

_ADD_SCRIPT = """
local records_by_name = KEYS[1]
local names_by_digest = KEYS[2]
local name, digest, record = unpack(ARGV)
if redis.call('HSETNX', records_by_name, name, record) == 0 then
  return 0
end
return redis.call('HSET', names_by_digest, digest, name)
"""


class RedisKeys:
    """A `KeyTable` in two hashes: one from name to record, and one from digest to name."""

    def __init__(self, redis: RedisConnection) -> None:
        self._redis = redis

    async def add(self, name: str, digest: str, record: bytes) -> bool:
        hashes = (_RECORDS_BY_NAME, _NAMES_BY_DIGEST)
        added = await self._redis.command("EVAL", _ADD_SCRIPT, len(hashes), *hashes, name, digest, record)
        return bool(added)

    async def put(self, name: str, record: bytes) -> None:
        await self._redis.command("HSET", _RECORDS_BY_NAME, name, record)

    async def get(self, digest: str) -> bytes | None:
        name = await self._redis.command("HGET", _NAMES_BY_DIGEST, digest)
        if not name:
            return None
        record: bytes | None = await self._redis.command("HGET", _RECORDS_BY_NAME, name)
        return record

    async def all(self) -> list[bytes]:
        return list(await self._redis.command("HVALS", _RECORDS_BY_NAME))

"""Sessions in Redis. The script `redis.lua` does the work, and describes the keys."""

import functools
import math
from importlib import resources
from typing import Any

from segue.core.json import Json
from segue.core.messages import Message
from segue.storage.connections.encoding import decode_name, encode_name, hash_name
from segue.storage.connections.failures import require_known_version
from segue.storage.connections.redis import RedisConnection
from segue.storage.paging import map_in_pages
from segue.storage.sessions.encoding import decode_fields, decode_message, encode_fields, encode_message, generate_epoch
from segue.storage.sessions.protocol import Head, sort_newest_first

_FIELD_PREFIX = b"."
"""In a head's hash, this marks the session's fields, so that a field may have any name, even `epoch`."""

_HEADS_PER_PAGE = 200
"""A head is about 20 values, and the driver parses each in Python. So a page of heads is smaller than other pages."""

_NO_SESSION = ""
"""What stands in for the id, for the script's methods that are not about one session."""


class RedisStore:
    """A `Store` on one Redis server. It is only as durable as the server's persistence settings make it.

    Each method is one run of the script, which makes it atomic. Only `heads` takes several, so that a long list holds
    up neither the server nor the event loop.
    """

    def __init__(self, redis: RedisConnection) -> None:
        self._redis = redis

    async def create(self, id: str, user: str | None, fields: Json) -> Head:
        user_name = b"" if user is None else encode_name(user)
        arguments = [encode_name(id), generate_epoch(), _hash_user(user), user_name, *_flatten_fields(fields)]
        return _parse_head(await self._run_script("create", id, *arguments))

    async def read(self, id: str, epoch: str = "", start: int = 0) -> tuple[Head, list[Message]] | None:
        head_hash, bodies = await self._run_script("read", id, epoch, start)
        if not head_hash:
            return None
        return _parse_head(head_hash), await map_in_pages(decode_message, bodies)

    async def append(self, id: str, epoch: str, length: int, messages: list[Message], fields: Json) -> bool:
        bodies = await map_in_pages(encode_message, messages)
        appended = await self._run_script("append", id, epoch, length, len(bodies), *bodies, *_flatten_fields(fields))
        return bool(appended)

    async def update(self, id: str, fields: Json) -> None:
        await self._run_script("update", id, *_flatten_fields(fields))

    async def clear(self, id: str, fields: Json) -> None:
        await self._run_script("clear", id, generate_epoch(), *_flatten_fields(fields))

    async def delete(self, id: str) -> bool:
        return bool(await self._run_script("delete", id))

    async def heads(self, user: str | None = None) -> list[Head]:
        sessions = await self._run_script("list_sessions", _NO_SESSION, _hash_user(user))
        heads: list[Head] = []
        for start in range(0, len(sessions), _HEADS_PER_PAGE):
            head_hashes = await self._run_script("read_heads", _NO_SESSION, *sessions[start : start + _HEADS_PER_PAGE])
            heads.extend(map(_parse_head, head_hashes))
        if user is not None:
            # Since it was listed, a session may have been deleted and then created again for another user.
            heads = [head for head in heads if head.user == user]
        return sort_newest_first(heads)

    async def lease(self, id: str, holder: str, seconds: float) -> bool:
        milliseconds = math.ceil(seconds * 1000)
        return bool(await self._run_script("lease", id, hash_name(holder), milliseconds))

    async def release(self, id: str, holder: str) -> None:
        await self._run_script("release", id, hash_name(holder))

    async def close(self) -> None:
        await self._redis.close()

    async def _run_script(self, method: str, id: str, *arguments: object) -> Any:
        """Run one of the script's methods on a session, and return its result."""
        key_count = 0  # The script builds the names of its keys itself.
        reply = await self._redis.command("EVAL", _load_script(), key_count, method, hash_name(id), *arguments)
        stored_version, known_version, *results = reply
        require_known_version("sessions", stored_version, known_version)
        return results[0] if results else None


@functools.cache
def _load_script() -> bytes:
    return resources.files("segue.storage.sessions").joinpath("redis.lua").read_bytes()


def _hash_user(user: str | None) -> str:
    """Return what the script calls the owner: the hash of the user, or an empty string for no user."""
    return "" if user is None else hash_name(user)


def _flatten_fields(fields: Json) -> list[bytes]:
    """Encode fields as the script takes them: a name, its value, the next name, and so on."""
    names_and_values = []
    for name, value in encode_fields(fields).items():
        names_and_values.append(_FIELD_PREFIX + name)
        names_and_values.append(value)
    return names_and_values


def _parse_head(names_and_values: list[bytes]) -> Head:
    """Build a head from its hash, which Redis gives as a name, its value, the next name, and so on."""
    names = names_and_values[0::2]
    values = names_and_values[1::2]
    stored = dict(zip(names, values, strict=True))
    fields = {
        name.removeprefix(_FIELD_PREFIX): value for name, value in stored.items() if name.startswith(_FIELD_PREFIX)
    }
    return Head(
        id=decode_name(stored[b"id"]),
        epoch=stored[b"epoch"].decode(),
        length=int(stored[b"length"]),
        created=float(stored[b"created"]),
        updated=float(stored[b"updated"]),
        user=decode_name(stored[b"user"]) if stored[b"owner"] else None,
        fields=decode_fields(fields),
    )

"""Replies kept for identical requests. It is off unless `response_cache` is set."""

import contextlib
import hashlib
import threading
import time
from collections import OrderedDict

import msgspec
from msgspec.structs import replace

from segue.config.settings import ResponseCache as Settings
from segue.core.errors import ConfigError, StoreError
from segue.core.events import Event, ReasoningDelta, TextDelta
from segue.core.json import dumps
from segue.core.messages import Reasoning, Text, ToolCall
from segue.core.replies import Reply, Usage
from segue.core.requests import Request
from segue.handoff.binding import digest_of
from segue.routing.routes import Plan
from segue.stores.backends import Backends

_decode = msgspec.json.Decoder(Reply).decode
_MOST_BYTES = 64 << 20


class ResponseCache:
    def __init__(self, settings: Settings, backends: Backends) -> None:
        self._seconds = settings.ttl
        self._redis = backends.redis() if settings.where == "redis" else None
        if settings.where == "redis" and self._redis is None:
            raise ConfigError("response_cache.where is redis, so `redis` must be set.")
        self._lock = threading.Lock()
        self._kept: OrderedDict[str, tuple[float, bytes]] = OrderedDict()
        self._bytes = 0

    @staticmethod
    def key(request: Request, plan: Plan) -> str:
        """What makes two requests the same. The options hold the user and the gateway key; the labels, the API keys."""
        options = {
            k: repr(v) if k == "fit" else v for k, v in request.options.items() if k not in ("tools", "output", "tags")
        }
        tools = [(tool.name, tool.description, tool.parameters) for tool in request.tools]
        targets = sorted((target.label, target.key_scope, dumps(params)) for target, params in plan.targets.items())
        digest = hashlib.sha256(dumps([sorted(options.items()), tools, request.schema, targets]))
        digest.update(b"".join(map(digest_of, request.messages)))
        return f"segue:reply:1:{digest.hexdigest()}"

    async def get(self, key: str) -> Reply | None:
        data = None
        if self._redis:
            with contextlib.suppress(StoreError):  # A cache that is away is only a miss.
                data = await self._redis.command("GET", key, seconds=1)
        elif (kept := self._kept.get(key)) and kept[0] > time.monotonic():
            data = kept[1]
        return _decode(data) if data else None

    async def put(self, key: str, reply: Reply) -> None:
        if reply.stop not in ("stop", "tool_calls"):
            return
        data = dumps(replace(reply, cached=True, usage=Usage(), cost=0.0, attempts=()))
        if self._redis:
            with contextlib.suppress(StoreError):
                await self._redis.command("SET", key, data, "PX", max(int(self._seconds * 1000), 1), seconds=1)
            return
        with self._lock:
            self._bytes += len(data) - len(self._kept.pop(key, (0, b""))[1])
            self._kept[key] = (time.monotonic() + self._seconds, data)
            while self._kept and (self._bytes > _MOST_BYTES or next(iter(self._kept.values()))[0] <= time.monotonic()):
                self._bytes -= len(self._kept.popitem(last=False)[1][1])


def replayed(reply: Reply) -> list[Event]:
    """A kept reply as the events of a stream."""
    events: list[Event] = []
    for part in reply.message.parts:
        if isinstance(part, Text | Reasoning) and part.text:
            events.append(TextDelta(part.text) if isinstance(part, Text) else ReasoningDelta(part.text))
        elif isinstance(part, ToolCall):
            events.append(part)
    return events

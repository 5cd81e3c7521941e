"""Replies kept for identical requests. It is off unless `response_cache` is set."""

import hashlib

import msgspec
from msgspec.structs import replace

from segue.config.settings import ResponseCache as Settings
from segue.core.events import Event, ReasoningDelta, TextDelta
from segue.core.json import dumps
from segue.core.messages import Reasoning, Text, ToolCall
from segue.core.replies import Reply, Usage
from segue.core.requests import Request
from segue.handoff.repairs.thinking import digest_message
from segue.routing.routes import Plan
from segue.storage import Storage

_decode = msgspec.json.Decoder(Reply).decode


class ResponseCache:
    def __init__(self, settings: Settings, backends: Storage) -> None:
        self._seconds = settings.ttl
        self._cache = backends.cache(settings.where)

    @staticmethod
    def key(request: Request, plan: Plan) -> str:
        """What makes two requests the same. The options hold the user and the gateway key; the labels, the API keys."""
        options = {
            k: repr(v) if k == "fit" else v for k, v in request.options.items() if k not in ("tools", "output", "tags")
        }
        tools = [(tool.name, tool.description, tool.parameters) for tool in request.tools]
        targets = sorted((target.label, target.key_scope, dumps(params)) for target, params in plan.targets.items())
        digest = hashlib.sha256(dumps([sorted(options.items()), tools, request.schema, targets, request.passthrough]))
        digest.update(b"".join(map(digest_message, request.messages)))
        return f"segue:reply:1:{digest.hexdigest()}"

    async def get(self, key: str) -> Reply | None:
        data = await self._cache.get(key)
        return _decode(data) if data else None

    async def put(self, key: str, reply: Reply) -> None:
        if reply.stop not in ("stop", "tool_calls"):
            return
        data = dumps(replace(reply, cached=True, usage=Usage(), cost=0.0, attempts=(), passthrough=None))
        await self._cache.put(key, data, self._seconds)


def replayed(reply: Reply) -> list[Event]:
    """A kept reply as the events of a stream."""
    events: list[Event] = []
    for part in reply.message.parts:
        if isinstance(part, Text | Reasoning) and part.text:
            events.append(TextDelta(part.text) if isinstance(part, Text) else ReasoningDelta(part.text))
        elif isinstance(part, ToolCall):
            events.append(part)
    return events

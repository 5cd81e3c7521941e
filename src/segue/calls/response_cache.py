"""Replies that are kept for identical requests. It is off unless the config sets `response_cache`."""

import hashlib

import msgspec
from msgspec.structs import replace

from segue.core.copies import copy_call
from segue.core.events import Event, ReasoningDelta, TextDelta
from segue.core.json import dumps
from segue.core.messages import Reasoning, Text, ToolCall
from segue.core.records import Usage
from segue.core.replies import Reply
from segue.core.requests import Request
from segue.handoff import hash_message
from segue.routing.plan import Plan
from segue.storage.cache.protocol import Cache

_NOT_IN_KEY = ("tools", "output", "tags")
"""The tools and the output are in the key by their schemas, and tags change nothing that is sent."""


class ResponseCache:
    """Keeps finished replies for `ttl` seconds."""

    def __init__(self, cache: Cache, ttl: float) -> None:
        self._cache = cache
        self._ttl = ttl

    async def get(self, key: str) -> Reply | None:
        """Get the reply that is kept under a key, if there is one."""
        data = await self._cache.get(key)
        return msgspec.json.decode(data, type=Reply) if data else None

    async def put(self, key: str, reply: Reply) -> None:
        """Keep a reply, unless it was cut short or came from another route than was asked for."""
        was_moved = any(change.kind == "budget" for change in reply.changes)
        if reply.stop in ("stop", "tool_calls") and not was_moved:
            kept = replace(reply, cached=True, usage=Usage(), passthrough=None)
            await self._cache.put(key, dumps(kept), self._ttl)


def compute_cache_key(request: Request, plan: Plan) -> str:
    """Compute what makes two requests the same. The options tell users apart, and the targets tell API keys apart."""
    options = {name: value for name, value in request.options.items() if name not in _NOT_IN_KEY}
    if "fit" in options:
        options["fit"] = repr(options["fit"])  # It may be a function.
    tools = [(tool.name, tool.description, tool.parameters) for tool in request.tools]
    targets = sorted(
        (target.instance_name, target.key_scope, dumps(defaults)) for target, defaults in plan.targets.items()
    )
    digest = hashlib.sha256(dumps([sorted(options.items()), tools, request.schema, targets, request.passthrough]))
    digest.update(b"".join(map(hash_message, request.messages)))
    return f"segue:reply:1:{digest.hexdigest()}"


def replay_as_events(reply: Reply) -> list[Event]:
    """Turn a kept reply into the events of a stream."""
    events: list[Event] = []
    for part in reply.message.parts:
        if isinstance(part, Text) and part.text:
            events.append(TextDelta(part.text))
        elif isinstance(part, Reasoning) and part.text:
            events.append(ReasoningDelta(part.text))
        elif isinstance(part, ToolCall):
            events.append(copy_call(part))
    return events

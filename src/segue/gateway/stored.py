"""Conversations that the gateway keeps for its callers: named sessions, and replies that a request may follow.

Each is stored under the name of the key that made it, so no other key can name it.
"""

import time

from msgspec.structs import replace

from segue.agent.repository import SessionRepository, SessionSnapshot
from segue.agent.turn import TurnInput
from segue.core.errors import InputError
from segue.core.events import Sink
from segue.core.messages import Message, Opaque, Part, ToolCall, ToolResult, leading_system_messages
from segue.core.replies import Reply
from segue.core.requests import Options
from segue.gateway.calls import GatewayCall
from segue.gateway.errors import HttpError
from segue.gateway.formats.openai_responses.ids import find_referenced_response
from segue.gateway.formats.parsed_request import ParsedRequest

SESSION = b"x-segue-session"
PREFIX = "gateway:"
_REPLIES = f"{PREFIX}responses"
"""The user of every stored reply, by which the old ones are found."""


def _session(call: GatewayCall, accepted: ParsedRequest) -> str:
    if len(name := call.exchange.header(SESSION)) > 200 or accepted.previous_response_id:
        raise InputError("x-segue-session takes up to 200 characters, and does not go with previous_response_id.")
    return f"{PREFIX}{call.key.name}:session:{name}"


async def turn(call: GatewayCall, accepted: ParsedRequest, options: Options, sink: Sink | None) -> Reply:
    """One turn of a named session. The system messages that a request opens with replace the session's."""
    messages = accepted.messages
    count = len(leading_system_messages(messages))
    system = "\n\n".join(message.text for message in messages[:count]) or None
    session = call.client.session(_session(call, accepted), system=system, user=options.get("user"))
    # The session places the cache marks: the caller's would add up over the turns.
    unknown_names = tuple(name for name in accepted.passthrough.unknown_names if name != "cache_control")
    passthrough = replace(accepted.passthrough, unknown_names=unknown_names)
    history = await session.amessages() if any(message.role == "tool" for message in messages) else []
    waiting = list(next((message.tool_calls for message in reversed(history) if message.role == "assistant"), ()))
    # As a store gives them back, without the caller's spelling.
    new = [message.with_parts([_paired(part, waiting) for part in message.parts]) for message in messages[count:]]
    input = TurnInput(
        new, options | {"tools": accepted.tools}, accepted.schema, passthrough, call.key.budgets, runs_tools=False
    )
    return await session.run_turn(input, sink)


def _paired(part: Part, waiting: list[ToolCall]) -> Part:
    """Gemini's callers may give a result only its tool's name. It answers the first such call that is waiting."""
    for at, call in enumerate(waiting):
        if isinstance(part, ToolResult) and part.call_id in (call.id, call.name):
            return replace(part, call_id=waiting.pop(at).id)
    return part


def _id(call: GatewayCall, reply: str) -> str:
    return f"{PREFIX}{call.key.name}:response:{reply}"


async def keep(call: GatewayCall, id: str, previous: str | None, messages: list[Message]) -> None:
    """Store what a request and its reply have added to the reply before."""
    store = call.client.repository.store
    head = await store.create(_id(call, id), _REPLIES, {"previous": previous})
    await store.append(head.id, head.epoch, 0, messages, {})


async def _kept(call: GatewayCall, id: str) -> SessionSnapshot:
    if len(id) > 100 or not ((found := await call.client.repository.read(_id(call, id))) and found.messages):
        text = "The previous response was not found: it was not stored, has expired, or is another key's."
        raise HttpError(400, "previous_response_not_found", text)
    return found


async def earlier(call: GatewayCall, accepted: ParsedRequest) -> list[Message]:
    """The stored conversation that a request carries on."""
    if call.exchange.headers.get(SESSION):
        return await call.client.session(_session(call, accepted)).amessages()
    turns, id = [], accepted.previous_response_id
    while id:
        turns.append((found := await _kept(call, id)).messages)
        id = found.head.fields.get("previous")
    return [message for messages in reversed(turns) for message in messages]


async def resolved(call: GatewayCall, accepted: ParsedRequest) -> list[Message]:
    """The request's messages, with a stored reply, once, for each turn that refers to its items."""
    messages, seen = [], set[str]()
    for message in accepted.messages:
        items = [part for part in message.parts if isinstance(part, Opaque)]
        ids = dict.fromkeys(id for item in items if (id := find_referenced_response(item.native)) and id not in seen)
        seen |= ids.keys()
        turns = [(await _kept(call, id)).messages[-1] for id in ids] or [message]
        if ids:  # The caller's answers to the provider's own tools stand in the same turn.
            own = turns[-1].parts
            more = [item for item in items if item.native.get("type") != "item_reference" and item not in own]
            turns[-1] = turns[-1].with_parts([*own, *more])
        messages += turns
    return messages


async def forget_old(shelf: SessionRepository, days: float) -> None:
    """Delete the replies that were stored more than so many days ago."""
    for head in await shelf.store.heads(_REPLIES):
        if head.created < time.time() - days * 86400:
            await shelf.store.delete(head.id)

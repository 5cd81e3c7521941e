"""Conversations that the gateway keeps for its callers: named sessions, and replies that a request may follow.

Each is stored under the name of the key that made it, so no other key can name it.
"""

import time

from segue.agent.shelf import Shelf
from segue.core.errors import InputError
from segue.core.events import Sink
from segue.core.messages import Message
from segue.core.replies import Reply
from segue.core.requests import Options
from segue.gateway.calls import Call
from segue.wire.accepting import Accepted
from segue.wire.answering import Failure

PREFIX = "gateway:"
_REPLIES = f"{PREFIX}responses"
"""The user of every stored reply, by which the old ones are found."""


async def turn(call: Call, name: str, accepted: Accepted, options: Options, sink: Sink | None) -> Reply:
    """One turn of a named session. The system messages that a request opens with replace the session's."""
    if len(name) > 200 or accepted.previous:
        raise InputError("x-segue-session takes up to 200 characters, and does not go with previous_response_id.")
    messages = accepted.messages
    count = next((n for n, message in enumerate(messages) if message.role != "system"), len(messages))
    system = "\n\n".join(message.text for message in messages[:count]) or None
    session = call.client.session(f"{PREFIX}{call.key.name}:session:{name}", system=system, user=options.get("user"))
    # The session places the cache marks: the caller's would add up over the turns.
    accepted.passed.unknown = [field for field in accepted.passed.unknown if field != "cache_control"]
    options = options | {"tools": accepted.tools}
    if accepted.schema is not None:
        options["output"] = accepted.schema
    return await session.turn(_bare(messages[count:]), options, sink)


def _bare(messages: list[Message]) -> list[Message]:
    """Messages as a store gives them back, without the caller's spelling."""
    return [message.with_parts(message.parts) for message in messages]


def _id(call: Call, reply: str) -> str:
    return f"{PREFIX}{call.key.name}:response:{reply}"


async def keep(call: Call, id: str, previous: str | None, messages: list[Message]) -> None:
    """Store what a request and its reply have added to the reply before."""
    store = call.client.shelf.store
    head = await store.create(_id(call, id), _REPLIES, {"previous": previous})
    await store.append(head.id, head.epoch, 0, messages, {})


async def before(call: Call, id: str | None) -> list[Message]:
    """The conversation up to and with a stored reply."""
    turns = []
    while id:
        if len(id) > 100 or (found := await call.client.shelf.read(_id(call, id))) is None:
            text = "The previous response was not found: it was not stored, has expired, or is another key's."
            raise Failure(400, "previous_response_not_found", text)
        turns.append(found.messages)
        id = found.head.fields.get("previous")
    return [message for messages in reversed(turns) for message in messages]


async def forget_old(shelf: Shelf, days: float) -> None:
    """Delete the replies that were stored more than so many days ago."""
    for head in await shelf.store.heads(_REPLIES):
        if head.created < time.time() - days * 86400:
            await shelf.store.delete(head.id)

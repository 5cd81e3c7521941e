"""Responses that the gateway stores, so that a later request in the Responses format can continue from them.

Each is stored as a session. It holds only what its request and its reply added, and the id of the response before it.
Its id includes the name of the key that made it, so no other key can reach it.
"""

import asyncio
import logging
import math
import time
from http import HTTPStatus

from segue.agent.repository import SessionRepository, SessionSnapshot
from segue.client import Client
from segue.core.errors import StoreError
from segue.core.messages import Message, Opaque
from segue.core.offload import MANY_ITEMS
from segue.gateway.errors import HttpError
from segue.gateway.formats.openai_responses.ids import find_referenced_response
from segue.gateway.formats.parsed_request import ParsedRequest
from segue.gateway.inference.call import InferenceCall

log = logging.getLogger("segue.gateway")

_OWNER = "gateway:responses"
"""The user of every stored response. The sweep finds them by it."""
_MAX_ID_LENGTH = 100
_SWEEP_INTERVAL = 3600
_SECONDS_PER_DAY = 86400


async def store_response(
    call: InferenceCall, response_id: str, previous_id: str | None, new_messages: list[Message]
) -> None:
    """Store the messages that a request and its reply have added to the response before."""
    store = call.client.repository.store
    head = await store.create(_make_session_id(call, response_id), _OWNER, {"previous": previous_id})
    await store.append(head.id, head.epoch, 0, new_messages, {})


async def load_history(call: InferenceCall, response_id: str | None) -> list[Message]:
    """Load the whole conversation that ends with a response. Without an id, the conversation is empty.

    Raises:
        HttpError: The response, or one before it, is not stored for this key.
    """
    responses = []
    while response_id:
        response = await _load_response(call, response_id)
        responses.append(response)
        response_id = response.head.fields.get("previous")
    return [message for response in reversed(responses) for message in response.messages]


async def resolve_item_references(call: InferenceCall, parsed: ParsedRequest) -> list[Message]:
    """Return the request's messages, with each turn that refers to stored items replaced by the stored reply.

    Raises:
        HttpError: A reply is not stored for this key.
    """
    if not parsed.has_item_references:
        return parsed.messages
    messages: list[Message] = []
    used_ids: set[str] = set()
    for count, message in enumerate(parsed.messages, start=1):
        messages += await _resolve_message(call, message, used_ids)
        if count % MANY_ITEMS == 0:
            await asyncio.sleep(0)  # Let other requests run.
    return messages


async def _resolve_message(call: InferenceCall, message: Message, used_ids: set[str]) -> list[Message]:
    """Return the stored replies that a message refers to, or else the message. Each reply is used only once."""
    items = [part for part in message.parts if isinstance(part, Opaque)]
    replies = []
    for item in items:
        response_id = find_referenced_response(item.native)
        if response_id and response_id not in used_ids:
            used_ids.add(response_id)
            response = await _load_response(call, response_id)
            replies.append(response.messages[-1])
    if not replies:
        return [message]

    # The caller's answers to the provider's own tools belong to the same turn, and are not in the store.
    stored_parts = replies[-1].parts
    new_items = [item for item in items if item.native.get("type") != "item_reference" and item not in stored_parts]
    replies[-1] = replies[-1].with_parts([*stored_parts, *new_items])
    return replies


async def _load_response(call: InferenceCall, response_id: str) -> SessionSnapshot:
    response = None
    if len(response_id) <= _MAX_ID_LENGTH:
        response = await call.client.repository.read(_make_session_id(call, response_id))
    if response is None or not response.messages:
        message = "The previous response was not found: it was not stored, has expired, or is another key's."
        raise HttpError(HTTPStatus.BAD_REQUEST, "previous_response_not_found", message)
    return response


def _make_session_id(call: InferenceCall, response_id: str) -> str:
    return f"gateway:{call.key.name}:response:{response_id}"


class ResponseSweeper:
    """Deletes expired responses in the background, at most once an hour."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._next_sweep_at = -math.inf
        self._task: asyncio.Task[None] | None = None
        """The running sweep. The event loop keeps only a weak reference to a task."""

    def start_if_due(self) -> None:
        """Start a sweep, unless there was one within the last hour."""
        now = time.monotonic()
        if now > self._next_sweep_at:
            self._next_sweep_at = now + _SWEEP_INTERVAL
            self._task = asyncio.create_task(self._sweep())

    async def _sweep(self) -> None:
        try:
            await delete_old_responses(self._client.repository, self._client.config.gateway.keep_responses)
        except StoreError as problem:
            log.warning("Old responses could not be deleted. %s", problem)


async def delete_old_responses(repository: SessionRepository, max_age_days: float) -> None:
    """Delete the responses that were stored more than so many days ago."""
    oldest_kept = time.time() - max_age_days * _SECONDS_PER_DAY
    for head in await repository.store.heads(_OWNER):
        if head.created < oldest_kept:
            await repository.store.delete(head.id)
            await asyncio.sleep(0)  # The memory store never waits, so nothing else would run until the end.

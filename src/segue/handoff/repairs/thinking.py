"""Thinking that is bound to its conversation.

Claude accepts its own signed thinking only after the very system prompt, tools and messages that it first followed.
Each reply therefore stores a digest of those in `Origin.prefix`. The digests are stored, so they must never change.
"""

from hashlib import sha256

from segue.catalog.facts import Model
from segue.core.json import dumps
from segue.core.messages import Message, Reasoning
from segue.core.views import View
from segue.handoff.repairs.state import RepairState

_PREFIX_DIGITS = 16
_TOOL_DIGEST_BYTES = 8


def drop_unbound_thinking(state: RepairState, model: Model) -> None:
    """Leave out thinking where the conversation before it is no longer the one that it was bound to."""
    if not model.facts.binds_thinking:
        return
    bound_length = _count_up_to_last_bound(state.messages)
    if not bound_length:
        return
    prefix = sha256(_hash_tools(state.view, model))
    for position, message in enumerate(state.messages[:bound_length]):
        origin = message.origin
        if origin and origin.prefix and origin.prefix != prefix.hexdigest()[:_PREFIX_DIGITS]:
            message = _drop_thinking(message, state)
            state.messages[position] = message
        prefix.update(hash_message(message))


def hash_view(view: View, model: Model) -> str:
    """Compute the digest that the thinking of the reply to a view is bound to. It is empty if the model binds none."""
    if not model.facts.binds_thinking:
        return ""
    prefix = sha256(_hash_tools(view, model))
    for message in view.messages:
        prefix.update(hash_message(message))
    return prefix.hexdigest()[:_PREFIX_DIGITS]


def hash_message(message: Message) -> bytes:
    """Compute a digest of what a message says, whoever wrote it."""
    return sha256(dumps((message.role, message.parts))).digest()


def _hash_tools(view: View, model: Model) -> bytes:
    """Compute what the hash of a prefix begins with: the view's tools, then the provider's own tools from `extra`."""
    digests = []
    for tool in view.tools:
        definition = dumps((tool.name, tool.description, tool.parameters))
        digests.append(sha256(definition).digest()[:_TOOL_DIGEST_BYTES])
    extra = view.options.get("extra") or {}
    extra_fields = extra.get(model.provider, {})
    if "tools" in extra_fields:
        digests.append(dumps(extra_fields["tools"]))
    return b"".join(digests)


def _count_up_to_last_bound(messages: list[Message]) -> int:
    """Count the messages up to and including the last one that is bound to a prefix. Later ones need no digest."""
    count = len(messages)
    for message in reversed(messages):
        if message.origin and message.origin.prefix:
            break
        count -= 1
    return count


def _drop_thinking(message: Message, state: RepairState) -> Message:
    parts = [part for part in message.parts if type(part) is not Reasoning]
    if len(parts) == len(message.parts):
        return message
    state.changes.note("reasoning", "left out thinking that was bound to an earlier form of the conversation")
    return message.with_parts(parts)

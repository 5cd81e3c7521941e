"""Claude's thinking holds only after the very system prompt, tools and messages that it first followed."""

import hashlib

from segue.catalog.facts import Model
from segue.core.json import dumps
from segue.core.messages import Message, Reasoning
from segue.core.tools import Tool
from segue.core.views import View
from segue.handoff.repairs.state import RepairState


def tools_digest(view: View, model: Model) -> bytes | None:
    """What the hash of the prefix begins with; None where the model does not bind its thinking."""
    if not model.facts.binds_thinking:
        return None
    extra = (view.options.get("extra") or {}).get(model.provider, {})
    own = dumps(extra["tools"]) if "tools" in extra else b""
    return b"".join([tool.derive(_tool_digest, None) for tool in view.tools]) + own


def drop_unbound_thinking(stretch: RepairState, model: Model) -> None:
    """Leave out thinking whose prefix has changed, and extend the hash that the next reply will be bound to."""
    prefix = stretch.prefix
    for at, message in enumerate(stretch.messages if prefix else ()):
        origin = message.origin
        unbound = origin and origin.prefix and origin.prefix != prefix.hexdigest()[:16]
        if unbound and (bare := message.derive(_without_thinking, None)):
            stretch.note("reasoning", "left out thinking that was bound to an earlier form of the conversation")
            message = stretch.messages[at] = bare
        prefix.update(digest_message(message))


def digest_message(message: Message) -> bytes:
    """A digest of what a message says, whoever wrote it."""
    return message.derive(_digest, None)


def _digest(message: Message, _: None) -> bytes:
    return hashlib.sha256(dumps((message.role, message.parts))).digest()


def _tool_digest(tool: Tool, _: None) -> bytes:
    return hashlib.sha256(dumps((tool.name, tool.description, tool.parameters))).digest()[:8]


def _without_thinking(message: Message, _: None) -> Message | None:
    parts = [part for part in message.parts if type(part) is not Reasoning]
    return message.with_parts(parts) if len(parts) < len(message.parts) else None

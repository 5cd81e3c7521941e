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
    return b"".join([_tool_digest(tool) for tool in view.tools]) + own


def drop_unbound_thinking(stretch: RepairState, model: Model) -> None:
    """Leave out thinking whose prefix has changed."""
    if stretch.tools_digest is None or not any(
        message.origin and message.origin.prefix for message in stretch.messages
    ):
        return
    prefix = hashlib.sha256(stretch.tools_digest)
    for at, message in enumerate(stretch.messages):
        origin = message.origin
        unbound = origin and origin.prefix and origin.prefix != prefix.hexdigest()[:16]
        if unbound and (bare := _without_thinking(message)):
            stretch.note("reasoning", "left out thinking that was bound to an earlier form of the conversation")
            message = stretch.messages[at] = bare
        prefix.update(digest_message(message))


def digest_view(view: View, model: Model) -> str:
    """Compute the digest that the thinking of the reply to a view is bound to. It is empty if the model binds none."""
    if (tools := tools_digest(view, model)) is None:
        return ""
    return hashlib.sha256(tools + b"".join(map(digest_message, view.messages))).hexdigest()[:16]


def digest_message(message: Message) -> bytes:
    """A digest of what a message says, whoever wrote it."""
    return hashlib.sha256(dumps((message.role, message.parts))).digest()


def _tool_digest(tool: Tool) -> bytes:
    return hashlib.sha256(dumps((tool.name, tool.description, tool.parameters))).digest()[:8]


def _without_thinking(message: Message) -> Message | None:
    parts = [part for part in message.parts if type(part) is not Reasoning]
    return message.with_parts(parts) if len(parts) < len(message.parts) else None

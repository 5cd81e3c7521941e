"""System messages and the order of roles."""

from segue.catalog.facts import Facts, Model
from segue.core.messages import Message, Opaque, Text
from segue.core.views import View
from segue.wire.encoding import as_written

_GO_ON = Message.of("user", "Continue.")
_OPENING = Message.of("user", "(The conversation begins.)")
_RECEIVED = Message.of("assistant", "I have the results.")


def instruct(view: View, text: str) -> None:
    """Add to the end of the system prompt."""
    at = next((n for n, message in enumerate(view.messages) if message.role != "system"), len(view.messages))
    view.messages.insert(at, Message.of("system", text))


def order_roles(view: View, model: Model) -> None:
    """Each repair depends only on what comes before it, so a growing conversation keeps its prefix."""
    facts = model.facts
    out: list[Message] = []
    last = "system"
    for message in view.messages:
        role = message.role
        if role == "system" and not _stands(message, model):
            if last != "system" or facts.system == "none":
                view.note("role", "sent a system message as user text")
                message, role = message.derive(_as_user, None), "user"
            elif out:  # Many chat templates take only one.
                message = Message.of("system", f"{out.pop().text}\n\n{message.text}")
        if role == "assistant":
            if last == "system" and (facts.user_first or facts.alternate) and all(m.role == "system" for m in out):
                view.note("role", "added a user turn at the start")
                out.append(_OPENING)
            elif last == "assistant" and _needs_prompt(out[-1], facts):
                view.note("role", "added a user turn between two assistant turns")
                out.append(_GO_ON)
        elif role == "user":
            if last == "user" and facts.alternate:
                view.note("role", "joined neighbouring user turns")
                message = Message("user", (*out.pop().parts, *message.parts))
            elif last == "tool" and not facts.user_after_tool:
                view.note("role", "added an assistant turn after tool results")
                out.append(_RECEIVED)
        out.append(message)
        last = role
    if all(m.role == "system" for m in out) or (last == "assistant" and _needs_prompt(out[-1], facts)):
        view.note("role", "added a user turn at the end")
        out.append(_GO_ON)
    view.messages = out


def _stands(system: Message, model: Model) -> bool:
    placed = model.facts.system == "placed" and as_written(system, model.api)
    return bool(model.facts.system == "anywhere" or placed or Opaque in map(type, system.parts))


def _needs_prompt(message: Message, facts: Facts) -> bool:
    # A turn that a server-side tool paused is sent back as it is.
    return (facts.alternate or not facts.prefill) and type(message.parts[-1]) is not Opaque


def _as_user(message: Message, _: None) -> Message:
    return Message("user", (Text(f"[System instruction]\n{message.text}"),))

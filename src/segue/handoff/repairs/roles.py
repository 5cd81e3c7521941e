"""System messages and the order of roles."""

import itertools

from segue.catalog.facts import Facts, Model
from segue.core.messages import Message, Opaque, Text, leading_system_messages
from segue.handoff.repairs.state import RepairState

_GO_ON = Message.of("user", "Continue.")
_OPENING = Message.of("user", "(The conversation begins.)")
_RECEIVED = Message.of("assistant", "I have the results.")


def add_instructions(stretch: RepairState, model: Model) -> None:
    """Add to the end of the system prompt."""
    if stretch.instructions:
        at = len(leading_system_messages(stretch.messages))
        stretch.messages[at:at] = [Message.of("system", text) for text in stretch.instructions]


def order_roles(stretch: RepairState, model: Model) -> None:
    """Put system messages where the model takes them, and fill the gaps between roles that it refuses."""
    facts, out = model.facts, list[Message]()
    last = "system"
    for message in stretch.messages:
        role = message.role
        if role == "system" and not _stands(message, stretch, model):
            if last != "system" or facts.system == "none":
                stretch.note("role", "sent a system message as user text")
                message, role = _as_user(message), "user"
            elif out:  # Many chat templates take only one.
                message = Message.of("system", f"{out.pop().text}\n\n{message.text}")
        if role == "assistant":
            if last == "system" and (facts.user_first or facts.alternate) and _only_system(out):
                stretch.note("role", "added a user turn at the start")
                out.append(_OPENING)
            elif last == "assistant" and _needs_prompt(out[-1], facts):
                stretch.note("role", "added a user turn between two assistant turns")
                out.append(_GO_ON)
        elif role == "user":
            if last == "user" and facts.alternate:
                stretch.note("role", "joined neighbouring user turns")
                message = Message("user", (*out.pop().parts, *message.parts))
            elif last == "tool" and not facts.user_after_tool:
                stretch.note("role", "added an assistant turn after tool results")
                out.append(_RECEIVED)
        out.append(message)
        last = role
    unasked = _needs_prompt(out[-1], facts) if last == "assistant" else last == "system" and _only_system(out)
    if unasked:
        stretch.note("role", "added a user turn at the end")
        out.append(_GO_ON)
    stretch.messages = out


def _only_system(*lists: list[Message]) -> bool:
    return all(message.role == "system" for message in itertools.chain(*lists))


def _stands(system: Message, stretch: RepairState, model: Model) -> bool:
    placed = model.facts.system == "placed" and (original := stretch.originals.get(id(system))) and original.wire
    return bool(model.facts.system == "anywhere" or placed or Opaque in map(type, system.parts))


def _needs_prompt(message: Message, facts: Facts) -> bool:
    # A turn that a server-side tool paused is sent back as it is.
    return (facts.alternate or not facts.prefill) and type(message.parts[-1]) is not Opaque


def _as_user(message: Message) -> Message:
    return Message("user", (Text(f"[System instruction]\n{message.text}"),))

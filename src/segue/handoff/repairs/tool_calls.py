"""Every tool call is followed by exactly one result."""

from typing import Any

from msgspec.structs import replace

from segue.catalog.facts import Model
from segue.core.messages import Message, ToolCall, ToolResult
from segue.handoff.repairs.parts import short_id
from segue.handoff.repairs.state import RepairState

INTERRUPTED = "The call was interrupted before it gave a result. It may or may not have taken effect."
CUT_OFF = "The call was not run: its arguments were cut off or are not a JSON object. Send it again, whole."


def pair_calls(stretch: RepairState, model: Model) -> None:
    """Put results after their calls, answer calls that have none, drop orphan results, and make ids unique."""
    out: list[Any] = []  # A call holds the place of its result until that comes.
    waiting: dict[str, list[int]] = {}
    used: set[str] = set()
    unanswered = last_turn = 0
    for message in stretch.messages:
        if message.role == "tool":
            result: Any = message.parts[0]
            if not (places := waiting.get(result.call_id)):
                stretch.note("orphan", "left out a tool result that answers no call")
                continue
            at = places.pop(0)
            if at < last_turn:
                stretch.note("order", "moved a tool result up to its call")
            call_id = out[at].id
            if call_id != result.call_id:
                original = stretch.originals.get(id(message))
                message = Message("tool", (replace(result, call_id=call_id),))
                if original:
                    stretch.originals[id(message)] = replace(original, value=message)
            out[at] = message
            unanswered -= 1
            continue
        last_turn = len(out)
        out.append(message)
        renamed = False
        for call in message.tool_calls:
            places = waiting.get(call.id)
            if not places or places[0] < last_turn:  # An id that a later turn uses again now means the later call.
                places = waiting[call.id] = []
            places.append(len(out))
            while call.id in used:
                call, renamed = replace(call, id=short_id(f"{call.id}/{len(used)}")), True
            used.add(call.id)
            out.append(call)
            unanswered += 1
        if renamed:
            stretch.note("call_id", "rewrote a call id that was already in use")
            calls = iter(out[last_turn + 1 :])
            out[last_turn] = message.with_parts([next(calls) if type(p) is ToolCall else p for p in message.parts])
    if unanswered:
        stretch.note("unanswered", "answered a tool call that had no result", unanswered)
        out = [_no_result(item) if type(item) is ToolCall else item for item in out]
    stretch.messages = out


def _no_result(call: ToolCall) -> Message:
    return Message("tool", (ToolResult(call.id, INTERRUPTED if call.incomplete is None else CUT_OFF, is_error=True),))

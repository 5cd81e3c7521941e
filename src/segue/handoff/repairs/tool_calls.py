"""Making sure that every tool call has an id of its own, and is followed by exactly one result."""

from collections import deque

from msgspec import Struct
from msgspec.structs import replace

from segue.catalog.facts import Model
from segue.core.messages import Message, Part, ToolCall, ToolResult
from segue.handoff.repairs.identifiers import make_short_id
from segue.handoff.repairs.state import RepairState
from segue.wire.encoding import get_result

INTERRUPTED = "The call was interrupted before it gave a result. It may or may not have taken effect."
"""The result that a model sees for a call that has none."""
CUT_OFF = "The call was not run: its arguments were cut off or are not a JSON object. Send it again, whole."
"""The result that a model sees for a call whose arguments could not be read."""


def pair_calls(state: RepairState, model: Model) -> None:
    """Put results after their calls, answer calls that have none, drop results without a call, and make ids unique."""
    if _is_paired(state.messages):
        return
    pairing = _CallPairing(state)
    for message in state.messages:
        if message.role == "tool":
            pairing.add_result(message)
        else:
            pairing.add_turn(message)
    state.messages = pairing.finish()


def _is_paired(messages: list[Message]) -> bool:
    """Tell whether all ids are unique, and each turn's calls are directly followed by their results, in order."""
    call_ids: list[str] = []
    answered = 0
    for message in messages:
        awaits_result = answered < len(call_ids)
        if message.role == "tool":
            if not awaits_result or get_result(message).call_id != call_ids[answered]:
                return False
            answered += 1
        elif awaits_result:
            return False
        elif message.role == "assistant":
            for part in message.parts:
                if type(part) is ToolCall:
                    call_ids.append(part.id)
    return answered == len(call_ids) and len(set(call_ids)) == len(call_ids)


class _CallPairing(Struct):
    """A conversation that is built up message by message, with a place kept for the result of each call."""

    state: RepairState
    items: list[Message | ToolCall] = []
    """The messages so far. A call holds the place of its result until that comes."""
    open_places: dict[str, deque[int]] = {}
    """The places that still wait for a result, by the id that their calls have in the history."""
    used_ids: set[str] = set()
    turn_position: int = 0
    """The position of the latest message that is not a result."""

    def add_turn(self, message: Message) -> None:
        """Add a message that is not a result, and keep a place for the result of each of its calls."""
        self.turn_position = len(self.items)
        self.items.append(message)
        if message.role != "assistant":
            return
        parts: list[Part] = []
        for part in message.parts:
            parts.append(self._add_call(part) if type(part) is ToolCall else part)
        if tuple(parts) != message.parts:
            self.state.changes.note("call_id", "rewrote a call id that was already in use")
            self.items[self.turn_position] = message.with_parts(parts)

    def _add_call(self, call: ToolCall) -> ToolCall:
        """Keep a place for a call's result, and return the call with an id that no earlier call has."""
        places = self.open_places.get(call.id)
        # An id that a later turn uses again means the later call from then on.
        if not places or places[0] < self.turn_position:
            places = deque()
            self.open_places[call.id] = places
        places.append(len(self.items))
        while call.id in self.used_ids:
            call = replace(call, id=make_short_id(f"{call.id}/{len(self.used_ids)}"))
        self.used_ids.add(call.id)
        self.items.append(call)
        return call

    def add_result(self, message: Message) -> None:
        """Put a tool message in the place that its call holds, or leave it out if there is no such call."""
        result = get_result(message)
        places = self.open_places.get(result.call_id)
        if not places:
            self.state.changes.note("orphan", "left out a tool result that answers no call")
            return
        position = places.popleft()
        if not places:
            del self.open_places[result.call_id]
        if position < self.turn_position:
            self.state.changes.note("order", "moved a tool result up to its call")
        call = self.items[position]
        assert isinstance(call, ToolCall)
        if call.id != result.call_id:
            renamed = Message("tool", (ToolResult(call.id, result.content, result.is_error),))
            self.state.view.keep_original(message, renamed)
            message = renamed
        self.items[position] = message

    def finish(self) -> list[Message]:
        """Return the conversation, with an error as the result of each call that got none."""
        messages = []
        for item in self.items:
            if isinstance(item, Message):
                messages.append(item)
            else:
                self.state.changes.note("unanswered", "answered a tool call that had no result")
                text = INTERRUPTED if item.incomplete is None else CUT_OFF
                messages.append(Message("tool", (ToolResult(item.id, text, is_error=True),)))
        return messages

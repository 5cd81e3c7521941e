"""System messages, and the order of roles."""

from msgspec import Struct

from segue.catalog.facts import Facts, Model
from segue.core.messages import Message, Opaque, Text, leading_system_messages
from segue.handoff.repairs.state import RepairState

_USER_OPENS = Message.of("user", "(The conversation begins.)")
_USER_CONTINUES = Message.of("user", "Continue.")
_ASSISTANT_CONFIRMS = Message.of("assistant", "I have the results.")

_START = "start"
"""Stands for the previous role as long as there have been only system messages, or none."""


def add_instructions(state: RepairState, model: Model) -> None:
    """Add the instructions of earlier repairs to the end of the system prompt."""
    if not state.view.instructions:
        return
    end = len(leading_system_messages(state.messages))
    state.messages[end:end] = [Message.of("system", text) for text in state.view.instructions]


def order_roles(state: RepairState, model: Model) -> None:
    """Put system messages where the model takes them, and fill the gaps between roles that it refuses."""
    ordering = _RoleOrdering(state, model.facts)
    for message in state.messages:
        ordering.add(message)
    state.messages = ordering.finish()


class _RoleOrdering(Struct):
    """A conversation that is built up message by message, in an order of roles that the model accepts."""

    state: RepairState
    facts: Facts
    messages: list[Message] = []
    previous_role: str = _START
    joins: dict[int, list[Message]] = {}
    """The messages that are to be joined to the one at each position. They are joined once, at the end."""

    def add(self, message: Message) -> None:
        """Add the next message, after whatever has to come before it."""
        role = message.role
        if role == "system":
            self._add_system(message)
            return
        if role == "assistant":
            if self.previous_role not in ("user", "tool"):
                self._prompt_assistant()
        elif role == "user":
            if self.previous_role == "user" and self.facts.alternate:
                self.state.changes.note("role", "joined neighbouring user turns")
                self._join_to_previous(message)
                return
            if self.previous_role == "tool" and not self.facts.user_after_tool:
                self._insert(_ASSISTANT_CONFIRMS, "added an assistant turn after tool results")
        self.messages.append(message)
        self.previous_role = role

    def finish(self) -> list[Message]:
        """Return the conversation, with an end that the model can answer."""
        if self.previous_role == _START or self._assistant_needs_user_turn():
            self._insert(_USER_CONTINUES, "added a user turn at the end")
        for position, following in self.joins.items():
            self.messages[position] = _join_messages([self.messages[position], *following])
        return self.messages

    def _add_system(self, message: Message) -> None:
        """Add a system message as it is, as more of the system prompt, or as user text."""
        if self._may_stay(message):
            self.messages.append(message)
            if self.previous_role != _START:
                self.previous_role = "system"
        elif self.facts.system == "none" or self.previous_role not in (_START, "system"):
            self.state.changes.note("role", "sent a system message as user text")
            self.add(Message("user", (Text(f"[System instruction]\n{message.text}"),)))
        elif self.messages:
            self._join_to_previous(message)  # Many chat templates take only one system message.
        else:
            self.messages.append(message)

    def _may_stay(self, system: Message) -> bool:
        """Tell whether a system message may stay as it is, wherever it stands."""
        if self.facts.system == "anywhere":
            return True
        if self.facts.system == "placed":
            original = self.state.view.find_original(system)
            if original and original.wire:
                return True
        return Opaque in map(type, system.parts)

    def _prompt_assistant(self) -> None:
        """Add a user turn before an assistant message that follows none, if the model needs one."""
        if self.previous_role == _START and (self.facts.user_first or self.facts.alternate):
            self._insert(_USER_OPENS, "added a user turn at the start")
        elif self._assistant_needs_user_turn():
            self._insert(_USER_CONTINUES, "added a user turn between two assistant turns")

    def _assistant_needs_user_turn(self) -> bool:
        """Tell whether the last message is the assistant's, and the model cannot carry on from there by itself."""
        if self.previous_role != "assistant":
            return False
        if type(self.messages[-1].parts[-1]) is Opaque:
            return False  # A turn that a server-side tool paused is sent back as it is.
        return self.facts.alternate or not self.facts.prefill

    def _insert(self, filler: Message, detail: str) -> None:
        self.state.changes.note("role", detail)
        self.messages.append(filler)

    def _join_to_previous(self, message: Message) -> None:
        self.joins.setdefault(len(self.messages) - 1, []).append(message)


def _join_messages(messages: list[Message]) -> Message:
    """Join system messages into one text, or user messages into one message with all their parts."""
    if messages[0].role == "system":
        return Message.of("system", "\n\n".join([message.text for message in messages]))
    return Message("user", tuple([part for message in messages for part in message.parts]))

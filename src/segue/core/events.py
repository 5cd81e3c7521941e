"""What a stream yields."""

from typing import Protocol

from msgspec import Struct

from segue.core.messages import ToolCall, ToolResult


class TextDelta(Struct, frozen=True, gc=False):
    """More of the answer."""

    text: str


class ReasoningDelta(Struct, frozen=True, gc=False):
    """More of the model's reasoning."""

    text: str


class ToolCallDelta(Struct, frozen=True, gc=False):
    """More of the JSON arguments of the reply's call number `index`. The whole `ToolCall` follows at the end."""

    index: int
    id: str
    name: str
    arguments: str


class Restart(Struct, frozen=True):
    """The reply broke off. Discard what it has yielded so far: a fresh answer follows."""

    reason: str


class Wait(Struct, frozen=True):
    """Nothing can be tried for `seconds`."""

    seconds: float
    reason: str


Event = TextDelta | ReasoningDelta | ToolCallDelta | ToolCall | ToolResult | Restart | Wait


class Sink(Protocol):
    """Where a call sends its events."""

    retractable: bool
    """Whether the consumer can take text back on a `Restart`."""

    async def send(self, events: list[Event]) -> None:
        """Hand over a batch, and wait while the consumer is behind."""

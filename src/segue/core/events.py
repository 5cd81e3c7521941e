"""What a stream yields."""

from collections.abc import Awaitable, Callable

from msgspec import Struct

from segue.core.messages import ToolCall, ToolResult


class TextDelta(Struct, frozen=True, gc=False):
    """More of the answer."""

    text: str


class ReasoningDelta(Struct, frozen=True, gc=False):
    """More of the model's reasoning."""

    text: str


class ToolCallDelta(Struct, frozen=True, gc=False):
    """More of the JSON arguments of the reply's call number `index`. The whole `ToolCall` follows at the reply's end."""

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


class Sink:
    """Where a call sends its events, a batch at a time. `send` waits while the consumer is behind."""

    def __init__(self, send: Callable[[list[Event]], Awaitable[None]], *, retractable: bool = True) -> None:
        self.send = send
        self.retractable = retractable
        """Whether the consumer can take text back on a `Restart`."""

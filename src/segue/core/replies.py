"""What comes back from a call."""

from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from segue.core.messages import Image, Message, Reasoning, ToolCall
from segue.core.passthrough import ReplyPassthrough
from segue.core.records import Attempt, Change, Usage, merge_changes, total_cost

if TYPE_CHECKING:
    import typing_extensions

    Output = typing_extensions.TypeVar("Output", default=Any)
else:
    Output = TypeVar("Output")

Stop = Literal["stop", "length", "tool_calls", "content_filter", "other"]
"""Why a model stopped."""


class CallResult(Struct, frozen=True, kw_only=True):
    """What the result of every kind of call says about the call."""

    model: str
    """The `provider/model` that answered."""
    id: str = ""
    """The id of the call, which its records, logs and traces carry too."""
    usage: Usage = Usage()
    cost: float | None = None
    """US dollars for all of `attempts`, or None where a price is unknown."""
    changes: tuple[Change, ...] = ()
    """The ways in which what was sent differs from what was asked."""
    attempts: tuple[Attempt, ...] = ()
    """The record of each request that the call made, failed ones too."""


class Reply(CallResult, Generic[Output], frozen=True, kw_only=True):
    """A model's answer. Append `message` to a history to carry on from it."""

    message: Message
    stop: Stop
    """Why the model stopped."""
    raw_stop: str | None = None
    """Why the model stopped, in the provider's own word."""
    cached: bool = False
    """Whether it came from the response cache, and so cost nothing."""
    output: Output = None  # type: ignore[assignment]
    """The validated answer, where `output` was asked for."""
    passthrough: ReplyPassthrough | None = None
    """The model's own fields, where the request had a `passthrough` in the model's format."""

    @property
    def text(self) -> str:
        """The answer."""
        return self.message.text

    @property
    def reasoning(self) -> str:
        """What the model thought, as far as the provider shows it."""
        return "".join(part.text for part in self.message.parts if isinstance(part, Reasoning))

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The tools that the model asks for."""
        return list(self.message.tool_calls)

    @property
    def images(self) -> list[Image]:
        """The pictures that the model made."""
        return [part for part in self.message.parts if isinstance(part, Image)]

    def __str__(self) -> str:
        return self.text


def merge_replies(earlier: Reply | None, reply: Reply) -> Reply:
    """Add the usage, cost, changes and attempts of an earlier step to the reply of a later one."""
    if earlier is None:
        return reply
    attempts = earlier.attempts + reply.attempts
    changes = merge_changes(earlier.changes, reply.changes)
    usage = earlier.usage + reply.usage
    return replace(reply, usage=usage, cost=total_cost(attempts), changes=changes, attempts=attempts)

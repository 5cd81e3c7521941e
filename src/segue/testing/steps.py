"""The steps of a script, each of which says how the scripted model answers one request."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from segue.core.json import Json
from segue.core.messages import Message


class Call(Struct, frozen=True):
    """A step in which the model calls a tool. A list of them calls several tools at once.

    Args:
        name: The tool's name.
        arguments: The arguments of the call.

    Example:
        ```python
        ScriptedModel(Call("get_weather", {"city": "Oslo"}), "It rains.")
        ```
    """

    name: str
    arguments: Json = {}


class Say(Struct, frozen=True):
    """A step in which the model gives more than plain text, or answers late.

    Args:
        text: The text of the answer.
        calls: The tool calls that follow the text.
        reasoning: The reasoning that comes before the text.
        delay: The seconds to wait before answering.

    Example:
        ```python
        ScriptedModel(Say("Four.", reasoning="Two and two make four.", delay=0.5))
        ```
    """

    text: str = ""
    calls: tuple[Call, ...] = ()
    reasoning: str = ""
    delay: float = 0


class Fault(Struct, frozen=True):
    """A step in which the request fails. Each retry is a new request, and takes the next step.

    Args:
        kind: How the request fails. `cut` sends `text` and then ends the stream before the reply is complete. `stall`
            sends `text` and then nothing more, with the connection left open. Every other kind is an HTTP error, and
            `overflow` is the one for a prompt that is too long.
        text: The text that is streamed before a `cut` or a `stall`.
        retry_after: The seconds in the `Retry-After` header of an HTTP error.

    Example:
        ```python
        ScriptedModel(Fault("rate_limit", retry_after=0.1), "Hello.")
        ```
    """

    kind: Literal["auth", "quota", "rate_limit", "server", "overflow", "bad_request", "cut", "stall"]
    text: str = ""
    retry_after: float = 0


class ReceivedRequest(Struct, frozen=True):
    """A request as the scripted model received it, after all of Segue's changes.

    Attributes:
        model: The model's id, without its provider.
        messages: The conversation.
        tools: The names of the tools that the request offers.
    """

    model: str
    messages: list[Message]
    tools: list[str]


Answer = str | Json | Call | list[Call] | Say | Fault
"""What the model does with one request. A string is the text of its answer, and a dict is sent as JSON text."""

Step = Answer | Callable[[ReceivedRequest], Answer]
"""An answer, or a function that chooses the answer when it sees the request."""

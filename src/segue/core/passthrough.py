"""What a request or a reply says in one API format, beyond what Segue understands.

It is sent on to a model of the same format. For any other model it is left out, and reported as a change.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from segue.core.json import Json
from segue.core.messages import Message
from segue.core.tools import Tool


class Original(Struct, frozen=True):
    """One message or tool of a request, as its caller wrote it.

    Most messages have none. It exists where Segue would otherwise lose or change something on the way to a model of the
    caller's own format: an unknown field, another spelling, or content that a repair would rewrite.
    """

    value: Message | Tool
    """The message or tool that was parsed. The original belongs to this very object, so a rewritten copy has none."""
    wire: Any
    """The JSON that the format's encoder sends in place of its own rendering. None means that the encoder renders
    `value` as usual."""
    unknown_names: tuple[str, ...] = ()
    """The names of the fields that `value` does not hold."""
    other_fields: Json | None = None
    """The other fields of the message, in a format where `wire` is only the message's content."""


class Passthrough(Struct, frozen=True, kw_only=True):
    """The parts of a request that only one API format can express.

    It is built once, when the request has been parsed. Every attempt of the call reads the same value, so nothing may
    change it or the dicts in it. Use `msgspec.structs.replace` for a copy that differs.
    """

    api: str
    """The format in which the caller wrote the request."""
    model: str = ""
    """The model or route that the caller asked for."""
    fields: Json = {}
    """Body fields that Segue does not know."""
    headers: Mapping[str, str] = {}
    """Headers that turn on features of the provider."""
    provider_tools: Sequence[Json] = ()
    """Tools that the provider runs itself, such as its web search."""
    originals: Sequence[Original] = ()
    """The messages and tools that Segue would not send as the caller wrote them."""
    unknown_names: Sequence[str] = ()
    """The names of the unknown fields in all messages and tools, each once."""

    reasoning: Json = {}
    """The caller's own spelling of the `reasoning` option, as body fields."""
    output: Json = {}
    """The caller's own spelling of the answer's schema, as body fields."""
    tool_choice: Json = {}
    """The caller's own spelling of the `tool_choice` option, as body fields."""
    max_tokens_field: str = ""
    """The caller's name for `max_tokens`, where the format has two."""
    managed_fields: Json = {}
    """Fields that Segue sets by itself where they are of use. A model that the caller named gets the caller's."""

    untranslatable: Sequence[str] = ()
    """The names of the details in those spellings that Segue's options cannot express."""
    references: Sequence[str] = ()
    """The names of fields that stand for a part of the conversation which the provider holds."""
    dropped: Sequence[str] = ()
    """The names of what is left out for every model."""


class ReplyPassthrough(Struct, frozen=True):
    """The end of a reply as the model wrote it, with the fields that Segue does not know.

    A reply has one only if the model speaks the format in which the caller wrote the request.
    """

    payload: bytes
    """The JSON of the body, or of the event that ended the stream."""

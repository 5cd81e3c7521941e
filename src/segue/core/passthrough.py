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
    """One message or tool of a request, as its caller wrote it."""

    value: Message | Tool
    """What was read from it. The original belongs to this very object, so a rewritten copy has none."""
    wire: Any
    """What the format's encoder sends in place of its own rendering, or None where the original cannot be sent."""
    unknown_names: tuple[str, ...] = ()
    """The names of the fields that only `wire` and `other_fields` hold."""
    other_fields: Json | None = None
    """The rest of the message, where `wire` is only its content."""


class Passthrough(Struct, kw_only=True):
    """The parts of a request that only one API format can express."""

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
    """The messages and tools that say more than Segue read from them."""
    unknown_names: Sequence[str] = ()
    """The names of the unknown fields in all messages and tools."""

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
    """The names of what the caller's spellings say beyond Segue's options."""
    references: Sequence[str] = ()
    """The names of fields that stand for a part of the conversation which the provider holds."""
    dropped: Sequence[str] = ()
    """The names of what is left out for every model."""


class ReplyPassthrough(Struct, frozen=True):
    """How a model ended its reply to a request of its own format, with the fields that Segue does not know."""

    payload: bytes
    """The JSON of the body, or of the event that ended the stream."""

"""What a gateway's caller wrote in one format beyond what Segue understands. It passes to models of that format."""

from typing import Any

from msgspec import Struct

from segue.core.json import Json


class Original(Struct, frozen=True):
    """A message or a tool as the caller wrote it. Whatever a repair rewrites has none."""

    api: str
    wire: Any
    """What the format's encoder sends in place of its own rendering; None where it cannot be used."""
    unknown: tuple[str, ...] = ()
    """The names of the fields that only `wire` and `beside` hold."""
    beside: Json = {}
    """The message's other fields, where `wire` is only its content."""


class Passthrough(Struct, kw_only=True):
    """The rest of a request. `reasoning`, `output` and `choice` are the caller's own spelling of those options."""

    api: str
    model: str = ""
    fields: Json = {}
    tools: list[Json] = []
    """The provider's own tools."""
    headers: dict[str, str] = {}
    reasoning: Json = {}
    output: Json = {}
    schema: Json | None = None
    """What `output` asks for. Unlike the option, it leaves checking the answer to the caller."""
    choice: Json = {}
    limit: str = ""
    """The caller's name for `max_tokens`, where the format has two."""
    hints: Json = {}
    """Fields that Segue sets by itself where they are of use. A model that the caller knows gets them in any case."""
    unknown: list[str] = []
    """The `unknown` names of all messages and tools."""
    only_here: list[str] = []
    """What the spellings say beyond the options."""
    needed: list[str] = []
    """Fields that stand for a part of the conversation, so that no other format can answer."""
    closing: bytes = b""
    """The other way: the body or the last event of a reply in the caller's format, once that has come."""
    lost: list[str] = []
    """What is left out for every model."""

"""A caller's request after parsing. It has the same shape for every API format."""

from collections.abc import Mapping

from msgspec import Struct

from segue.core.json import Json
from segue.core.messages import Message
from segue.core.passthrough import Passthrough
from segue.core.tools import Tool


class DeclaredTool(Struct, frozen=True):
    """A tool as a caller of Responses declared it. Models know it as a plain function with a flat name."""

    name: str
    namespace: str | None = None
    is_custom: bool = False
    """It takes one raw string, and not an object of arguments."""


class ParsedRequest(Struct, frozen=True, kw_only=True):
    """What a caller asks for, before the gateway has checked that it is allowed."""

    messages: list[Message]
    tools: list[Tool]
    options: Json
    """Segue's options by name. Their values have not been validated yet."""
    schema: Json | None
    """The JSON Schema that the answer must follow."""
    passthrough: Passthrough
    stream: bool = False

    # Only Chat Completions sets this field.
    include_usage: bool = False
    """The stream is to end with a chunk that gives the usage."""

    # Only Responses sets the fields below.
    store: bool = False
    """The reply is to be stored, so that a later request can continue from it."""
    previous_response_id: str | None = None
    """The id of the stored reply that this request continues from, without its prefix."""
    has_item_references: bool = False
    """Some of the model's turns only name items of a stored reply."""
    instruction_count: int = 0
    """How many of the first messages hold for this request alone, and so are not stored."""
    repeated_fields: Json = {}
    """The fields of the request that the response must repeat."""
    declared_tools: Mapping[str, DeclaredTool] = {}
    """The custom tools and the tools in namespaces, by the name under which models know them."""

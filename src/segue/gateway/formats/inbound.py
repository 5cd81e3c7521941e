"""The four API formats that the gateway accepts."""

from collections.abc import Callable

from msgspec import Struct

from segue.gateway.formats.anthropic_messages.parse_request import parse_messages_request
from segue.gateway.formats.anthropic_messages.write_response import MessagesWriter
from segue.gateway.formats.gemini.parse_request import parse_gemini_request
from segue.gateway.formats.gemini.write_response import GeminiWriter
from segue.gateway.formats.openai_chat.parse_request import parse_chat_request
from segue.gateway.formats.openai_chat.write_response import ChatWriter
from segue.gateway.formats.openai_responses.parse_request import parse_responses_request
from segue.gateway.formats.openai_responses.write_response import ResponsesWriter
from segue.gateway.formats.parsed_request import ParsedRequest
from segue.gateway.formats.response_writer import ResponseWriter


class InboundFormat(Struct, frozen=True):
    """One API format, as a server speaks it."""

    parse_request: Callable[[bytes], ParsedRequest]
    """Parses a body. For a malformed one it raises an `InputError`, or whatever Python raises on meeting a value of the
    wrong type, such as a `KeyError` or a `TypeError`."""
    writer: type[ResponseWriter]
    """The class that writes responses and errors."""
    feature_header: str = ""
    """The header in which callers turn on features of the provider, if the format has one."""


CHAT = InboundFormat(parse_chat_request, ChatWriter)
RESPONSES = InboundFormat(parse_responses_request, ResponsesWriter)
MESSAGES = InboundFormat(parse_messages_request, MessagesWriter, feature_header="anthropic-beta")
GEMINI = InboundFormat(parse_gemini_request, GeminiWriter)

"""The one estimator of tokens. It is rough, so `handoff.window` corrects it by the counts that providers report."""

from collections.abc import Iterable

from segue.core.json import dumps
from segue.core.messages import Audio, File, Image, Message, Opaque, Part, Reasoning, Text, ToolCall, ToolResult
from segue.core.requests import Request
from segue.core.tools import Tool

_BYTES_PER_TOKEN = 4
"""Of UTF-8. A quarter of the bytes holds for CJK text too, where a quarter of the characters does not."""
_OPAQUE_BYTES_PER_TOKEN = 8
"""An opaque part is mostly encrypted, and so longer than what the model reads."""
_AUDIO_BYTES_PER_TOKEN = 500
"""32 tokens a second, at 128 kbit/s."""
_FRAME_TOKENS = 4
"""What a chat template adds around a message, a call or a sound."""
_TOOL_FRAME_TOKENS = 8
"""What a chat template adds around the definition of a tool."""
_IMAGE_TOKENS = 1100
"""Providers scale a large picture to between 765 and 1,600 tokens."""
_PAGE_TOKENS = 1500
"""A PDF page is read both as text and as a picture."""


def estimate_text(text: str) -> int:
    """Estimate the tokens of a text, rounded up."""
    size = len(text) if text.isascii() else len(text.encode("utf-8", "replace"))
    return (size + _BYTES_PER_TOKEN - 1) // _BYTES_PER_TOKEN


def estimate_part(part: Part) -> int:
    """Estimate the tokens of one part of a message."""
    if isinstance(part, ToolCall):
        return (len(part.name) + len(dumps(part.arguments))) // _BYTES_PER_TOKEN + _FRAME_TOKENS
    if isinstance(part, ToolResult):
        if isinstance(part.content, str):
            return estimate_text(part.content)
        return sum(map(estimate_part, part.content))
    if isinstance(part, Image):
        return _IMAGE_TOKENS
    if isinstance(part, Audio):
        return len(part.data) // _AUDIO_BYTES_PER_TOKEN + _FRAME_TOKENS
    if isinstance(part, File):
        pages = part.data.count(b"/MediaBox")  # Each page of a PDF states its size under this name.
        return _PAGE_TOKENS * max(1, pages)
    if isinstance(part, Opaque):
        return len(dumps(part.native)) // _OPAQUE_BYTES_PER_TOKEN
    return estimate_text(part.text)


def estimate_message(message: Message) -> int:
    """Estimate the tokens of a message, with what the chat template adds."""
    total = _FRAME_TOKENS
    for part in message.parts:
        if type(part) is Text or type(part) is Reasoning:  # Most parts are text, so they take the short way.
            total += estimate_text(part.text)
        else:
            total += estimate_part(part)
    return total


def estimate_messages(messages: Iterable[Message]) -> int:
    """Estimate the tokens of several messages together."""
    total = 0
    for message in messages:
        total += estimate_message(message)
    return total


def estimate_tools(tools: Iterable[Tool]) -> int:
    """Estimate the tokens that the definitions of the tools take in a prompt."""
    total = 0
    for tool in tools:
        definition = dumps((tool.name, tool.description, tool.parameters))
        total += len(definition) // _BYTES_PER_TOKEN + _TOOL_FRAME_TOKENS
    return total


def estimate_overhead(request: Request) -> int:
    """Estimate the tokens of a request apart from its messages: the `system` option, the tools and the schema."""
    total = estimate_text(request.options.get("system") or "") + estimate_tools(request.tools)
    if request.schema:
        total += len(dumps(request.schema)) // _BYTES_PER_TOKEN
    return total


def estimate_request(request: Request) -> int:
    """Estimate the tokens of a whole request."""
    return estimate_messages(request.messages) + estimate_overhead(request)

"""The one token estimator. It is rough; `handoff.fit` anchors it on what providers report."""

from collections.abc import Iterable

from segue.core.json import dumps
from segue.core.messages import Audio, File, Image, Message, Opaque, Part, Reasoning, Text, ToolCall
from segue.core.requests import Request
from segue.core.tools import Tool

_FRAME = 4
"""What a chat template adds to each message."""
_IMAGE = 1100
"""Providers scale a large picture to between 765 and 1,600 tokens."""
_PAGE = 1500
"""A PDF page is read as text and as a picture."""


def estimate_text(text: str) -> int:
    # A quarter of the UTF-8 bytes holds for CJK text too, where a quarter of the characters does not.
    return ((len(text) if text.isascii() else len(text.encode(errors="replace"))) + 3) // 4


def estimate_part(part: Part) -> int:
    if isinstance(part, (Text, Reasoning)):
        return estimate_text(part.text)
    if isinstance(part, ToolCall):
        return (len(part.name) + len(dumps(part.arguments))) // 4 + _FRAME
    if isinstance(part, Image):
        return _IMAGE
    if isinstance(part, Audio):
        return len(part.data) // 500 + _FRAME  # 32 tokens a second, at 128 kbit/s.
    if isinstance(part, File):
        return _PAGE * max(1, part.data.count(b"/MediaBox"))
    if isinstance(part, Opaque):
        return len(dumps(part.native)) // 8  # Mostly encrypted, and so longer than what the model reads.
    return estimate_text(part.content) if isinstance(part.content, str) else sum(map(estimate_part, part.content))


def estimate_message(message: Message) -> int:
    return _FRAME + sum(map(estimate_part, message.parts))


def estimate_tools(tools: Iterable[Tool]) -> int:
    return sum([_of_tool(tool) for tool in tools])


def _of_tool(tool: Tool) -> int:
    return len(dumps([tool.name, tool.description, tool.parameters])) // 4 + 2 * _FRAME


def estimate_overhead(request: Request) -> int:
    """The tokens of a request beside its messages."""
    schema = len(dumps(request.schema)) // 4 if request.schema else 0
    return estimate_text(request.options.get("system") or "") + estimate_tools(request.tools) + schema


def estimate_request(request: Request) -> int:
    """The tokens of a request with its messages."""
    return sum(map(estimate_message, request.messages)) + estimate_overhead(request)

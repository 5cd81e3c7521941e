"""The steps that the encoders of several formats share.

A body is mostly dicts. Some shapes that come once for every message are structs with `gc=False` instead, and hold
tuples where they can. The garbage collector does not track those. With a list for each message, it would scan the
whole heap during a long history, which adds half to the cost. `dumps` writes both kinds alike.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from msgspec import Raw

from segue.core.json import Json, dumps
from segue.core.messages import Media, Message, ToolCall, ToolResult
from segue.core.tools import Tool
from segue.core.views import View

CHOICE_MODES = ("auto", "none", "required")
"""The values of `tool_choice` that are not the name of a tool."""


def find_wire_form(value: Message | Tool, view: View) -> Any:
    """Find the JSON in which the caller wrote a message or a tool. It is None unless that can be sent as it is."""
    original = view.find_original(value) if view.originals else None
    return original.wire if original else None


def encode_tools(view: View, encode_tool: Callable[[Tool], Json]) -> list[Json]:
    """Encode the view's tools: as the caller wrote them where that can be sent, and otherwise by `encode_tool`."""
    return [find_wire_form(tool, view) or encode_tool(tool) for tool in view.tools]


def define_function(tool: Tool) -> Json:
    """Write a tool's name, description and schema under the names that OpenAI gave them."""
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}


def encode_function_tool(tool: Tool) -> Json:
    """Encode a tool as Chat Completions and Ollama take it."""
    return {"type": "function", "function": define_function(tool)}


def should_mark_cache(view: View, api: str) -> bool:
    """Tell whether to mark the prompt for the provider's cache.

    Only four marks are allowed, so Segue adds none to a request that has the caller's own.
    """
    if not view.options.get("cache"):
        return False
    passthrough = view.passthrough
    if not passthrough or passthrough.api != api:
        return True
    return "cache_control" not in passthrough.unknown_names and "cache_control" not in passthrough.fields


def rename_options(options: Mapping[str, Any], wire_names: Mapping[str, str]) -> Json:
    """Pick the options that are set and are in `wire_names`, under the format's own names."""
    renamed = {}
    for name, wire_name in wire_names.items():
        if name in options:
            renamed[wire_name] = options[name]
    return renamed


def iterate_calls(messages: Iterable[Message]) -> Iterator[ToolCall]:
    """Yield all the tool calls in a view's messages. They come in the same order as the tool messages do."""
    for message in messages:
        for part in message.parts:
            if type(part) is ToolCall:
                yield part


def get_result(message: Message) -> ToolResult:
    """Get the one result in a view's tool message."""
    result = message.parts[0]
    assert isinstance(result, ToolResult)
    return result


def render_result(result: ToolResult) -> str:
    """Write a result as text, for formats that have no field to say that a tool failed."""
    return f"Error: {result.text}" if result.is_error else result.text


def encode_data_url(media: Media) -> str | Raw:
    """Return the media's URL, or its bytes as a `data:` URL that is already encoded as a JSON string."""
    if media.url:
        return media.url
    # msgspec writes bytes as base64. Two JSON strings are joined by cutting the quotes between them.
    header = dumps(f"data:{media.media_type};base64,")[:-1]
    content = memoryview(dumps(media.data))[1:]
    return Raw(header + content)


def encode_audio(audio: Media) -> Json:
    """Encode a sound as both of OpenAI's formats take it."""
    subtype = audio.media_type.partition("/")[2].removeprefix("x-")
    audio_format = "mp3" if subtype == "mpeg" else subtype
    return {"type": "input_audio", "input_audio": {"data": audio.data, "format": audio_format}}

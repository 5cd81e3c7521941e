"""What the encoders share."""

from collections.abc import Mapping
from typing import Any

from msgspec import Raw

from segue.core.json import Json, dumps
from segue.core.messages import Media, Message, ToolResult
from segue.core.tools import Tool
from segue.core.views import View


def as_written(value: Message | Tool, view: View) -> Any:
    """A message or a tool as its caller wrote it, if that was in the model's format; else None."""
    original = view.find_original(value)
    return original.wire if original else None


def wants_marks(view: View, api: str) -> bool:
    """Whether to mark the prompt for the cache. Only four marks are allowed, so a caller's own come first."""
    passed = view.passthrough
    own = passed and passed.api == api and "cache_control" in (*passed.unknown_names, *passed.fields)
    return bool(view.options.get("cache")) and not own


def data_url(media: Media) -> str | Raw:
    """The media's URL, or its bytes as one, ready to be encoded."""
    opening = dumps(f"data:{media.media_type};base64,")[:-1]
    return media.url or Raw(opening + memoryview(dumps(media.data))[1:])


def rename_options(options: Mapping[str, Any], names: Mapping[str, str]) -> Json:
    """The options that are set, under a format's own names."""
    return {wire: options[name] for name, wire in names.items() if name in options}


def result_of(message: Message) -> ToolResult:
    """The one result in a view's tool message."""
    result = message.parts[0]
    assert isinstance(result, ToolResult)
    return result


def result_text(result: ToolResult) -> str:
    """A result's text, for formats that have no field to say that a tool failed."""
    return f"Error: {result.text}" if result.is_error else result.text


def input_audio(audio: Media) -> Json:
    """A sound as both of OpenAI's formats take it."""
    kind = audio.media_type.partition("/")[2].removeprefix("x-")
    return {"type": "input_audio", "input_audio": {"data": audio.data, "format": "mp3" if kind == "mpeg" else kind}}

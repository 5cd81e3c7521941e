"""What the encoders share."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Raw

from segue.core.derived import Derived
from segue.core.json import Json, dumps
from segue.core.messages import Media, Message, ToolResult
from segue.core.views import View


def listed(view: View, start: int, write: Callable[..., list[Any]], *more: Any, key: object = None) -> list[Any]:
    """What `write(messages, *more)` makes of the view's messages from `start` on.

    The settled ones are encoded once for a whole conversation. `key` names whatever else than the model they vary by.
    """
    if view.settled <= start:
        return write(view.messages[start:], *more)
    count, pieces = view.encoded.get(key) or (start, [])
    if count < view.settled:
        pieces = [*pieces, Raw(memoryview(dumps(write(view.messages[count : view.settled], *more)))[1:-1])]
        view.encoded[key] = (view.settled, pieces)
    return pieces + write(view.messages[view.settled :], *more)


def as_written(value: Derived, api: str) -> Any:
    """A message or a tool as a gateway's caller wrote it, if that was in this format; else None."""
    return value.source.wire if value.source and value.source.api == api else None


def wants_marks(view: View, api: str) -> bool:
    """Whether to mark the prompt for the cache. Only four marks are allowed, so a caller's own come first."""
    passed = view.options.get("passed")
    own = passed and passed.api == api and "cache_control" in (*passed.unknown, *passed.fields)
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

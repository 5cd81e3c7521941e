"""Reading the forms in which callers give messages: strings, parts, `Message` values and OpenAI-style dicts."""

import mimetypes
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import msgspec

from segue.core.base64 import decode_base64
from segue.core.errors import InputError
from segue.core.json import Json, plain_text
from segue.core.messages import (
    Audio,
    File,
    Image,
    Message,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    make_media,
)
from segue.core.offload import MANY_ITEMS, offload

T = TypeVar("T")

Input = str | Part | Message | Mapping[str, Any] | Iterable[str | Part | Message | Mapping[str, Any]]

_EMPTY_TEXT = Text("")
_MEDIA_PART_TYPES = ("image_url", "input_image", "input_audio", "file")
_MAX_ARGUMENT_ENCODINGS = 3
"""How many times a call's arguments are decoded. Some models encode their JSON text again, as a JSON string."""


def to_messages(given: Input) -> list[Message]:
    """Turn what a caller passed into a list of messages. Neighbouring strings and parts make one user message.

    Raises:
        InputError: An item is malformed, or is not something that a message can hold.
    """
    if type(given) is str:
        return [Message("user", (Text(given),))]
    messages: list[Message] = []
    user_parts: list[Any] = []
    for item in _list_items(given):
        if type(item) is not Message:
            item = _parse_item(item, len(messages))
            if not isinstance(item, Message):
                user_parts.append(item)
                continue
        if user_parts:
            messages.append(Message("user", tuple(user_parts)))
            user_parts = []
        messages.append(item)
    if user_parts:
        messages.append(Message("user", tuple(user_parts)))
    return messages


async def read_input(given: Input, read: Callable[[Input], T]) -> T:
    """Apply a function that reads a user's input, in a thread if that may take long."""
    if _is_slow_to_read(given):
        return await offload(read, snapshot_input(given))
    return read(given)


def snapshot_input(given: Input) -> Input:
    """Copy a history's list and its messages' dicts, which other tasks may change before they are read.

    What lies deeper is shared, as copying it would block the event loop as long as reading it does.
    """
    if isinstance(given, (list, tuple)):
        return [item.copy() if type(item) is dict else item for item in given]
    return given.copy() if type(given) is dict else given


def _is_slow_to_read(given: Input) -> bool:
    """Tell whether `to_messages` may take long: for many items, or for dicts that may hold media as base64."""
    if type(given) is str:
        return False
    items = given if isinstance(given, (list, tuple)) else [given]
    if len(items) > MANY_ITEMS:
        return True
    for item in items:
        if type(item) is dict and type(content := item.get("content")) is not str:
            for part in content if type(content) is list else [item]:
                if type(part) is dict and part.get("type") in _MEDIA_PART_TYPES:
                    return True
    return False


def require_content(messages: list[Message]) -> list[Message]:
    """Return the messages, or raise an `InputError` if they hold nothing but empty text."""
    for message in messages:
        if message.parts.count(_EMPTY_TEXT) < len(message.parts):
            return messages
    raise InputError("There is nothing to send.")


def to_storable_messages(given: Input) -> list[Message]:
    """Turn what a caller passed into new messages, exactly as a store would read them back.

    A stored message that cannot be read back would spoil its session for good, so it raises an `InputError` here.
    """
    messages = to_messages(given)
    if type(given) is str:
        return messages
    copies: list[Message] = []
    try:
        # In slices, because each of these calls holds Python's global lock, and so stops the event loop, until it ends.
        for start in range(0, len(messages), MANY_ITEMS):
            plain = msgspec.to_builtins(
                messages[start : start + MANY_ITEMS], builtin_types=(bytes,), enc_hook=plain_text
            )
            copies += msgspec.convert(plain, list[Message], builtin_types=(bytes,))
    except (TypeError, RecursionError, msgspec.ValidationError) as problem:
        among = f" Its position is counted from message {start}." if start else ""
        raise InputError(f"A message is malformed: {problem}.{among}") from None
    return copies


def _list_items(given: object) -> list[object]:
    """List the items of an input, which may also be a single item."""
    if type(given) is list:
        return given
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        return [given]
    return list(given)


def _parse_item(item: object, position: int) -> object:
    """Turn a dict into a message or a part, and a tool result into a message. Leave anything else as it is."""
    # The test for `Mapping` is slow, so `dict` is tried first.
    if not isinstance(item, (dict, Mapping)):
        return Message("tool", (item,)) if isinstance(item, ToolResult) else item
    try:
        if "role" not in item and "type" in item:
            return parse_part(item)
        return parse_message(item)
    except KeyError as missing:
        raise InputError(f"Message {position} lacks {missing}.") from None
    except (AttributeError, TypeError, ValueError) as problem:
        raise InputError(f"Message {position} is malformed: {problem}") from None


def parse_message(given: Mapping[str, Any]) -> Message:
    """Read a message in the shape of Chat Completions."""
    role = given["role"]
    content = given.get("content")
    if content is None and role != "assistant":
        raise KeyError("content")
    if role == "tool":
        return _parse_tool_message(given, content)
    parts = (Text(content),) if isinstance(content, str) else _parse_parts(content)
    if role == "assistant":
        reasoning = given.get("reasoning_content") or given.get("reasoning")
        if reasoning:
            parts = (Reasoning(_require_string(reasoning, "reasoning")), *parts)
        calls = given.get("tool_calls")
        if calls:
            parts = (*parts, *map(_parse_call_dict, calls))
    if given.get("pinned"):
        return Message(role, parts, pinned=True)
    return Message(role, parts)


def _parse_tool_message(given: Mapping[str, Any], content: Any) -> Message:
    if not isinstance(content, str):
        content = _parse_parts(content)
    call_id = _require_string(given["tool_call_id"], "tool_call_id")
    return Message("tool", (ToolResult(call_id, content),))


def _parse_parts(content: Iterable[object] | None) -> tuple[Part, ...]:
    return tuple(map(parse_part, content or ()))


def _parse_call_dict(call: Mapping[str, Any]) -> ToolCall:
    call_id = _require_string(call.get("id") or "", "a call's id")
    function = call["function"]
    name = _require_string(function["name"], "a call's name")
    return parse_tool_call(call_id, name, function.get("arguments"))


def _require_string(value: object, name: str) -> str:
    if isinstance(value, str):
        return value
    raise InputError(f"{name} must be a string, not a {type(value).__name__}.")


def parse_part(given: Any) -> Part:
    """Read a content part in the shape of Chat Completions. A string and a ready part are taken too."""
    if type(given) is not dict:
        if isinstance(given, str):
            return Text(given)
        if isinstance(given, Part):
            return given
    kind = given["type"]
    if kind in ("text", "input_text", "output_text"):
        return Text(_require_string(given["text"], "a part's text"))
    if kind == "refusal":
        return Text(_require_string(given["refusal"], "a refusal"))
    if kind in ("image_url", "input_image"):
        image = given["image_url"]
        url = image if isinstance(image, str) else image["url"]
        return media_from_url(url, Image)
    if kind == "input_audio":
        audio = given["input_audio"]
        data = decode_base64(audio["data"])
        subtype = "mpeg" if audio["format"] == "mp3" else audio["format"]
        return Audio(data, f"audio/{subtype}")
    if kind == "file" and "file_data" in given["file"]:
        file = given["file"]
        return media_from_url(file["file_data"], File, file.get("filename") or "")
    raise InputError(f"a part of type {kind!r} is not understood. Use text, image_url, input_audio or file with data.")


def media_from_url(url: str, kind: type[Image | File], name: str = "") -> Image | Audio | File:
    """Read the media in a `data:` URL. For any other URL, make a part of type `kind` that refers to it."""
    if not url.startswith("data:"):
        url_without_query = url.partition("?")[0]
        guessed_type = mimetypes.guess_type(url_without_query)[0]
        return kind(b"", guessed_type or "", url, name)
    header, _, data = url.partition(",")
    media_type = header.removeprefix("data:").partition(";")[0]
    return make_media(decode_base64(data), media_type, name)


def parse_tool_call(id: str, name: str, arguments: Any, native: Json | None = None) -> ToolCall:
    """Make a call whose arguments may be an object, JSON text, or JSON text that was encoded once more.

    Text that was cut off is not repaired. The call gets no arguments, and keeps the text in `incomplete`.
    """
    value = arguments
    encodings = 0
    while isinstance(value, str) and encodings < _MAX_ARGUMENT_ENCODINGS:
        encodings += 1
        try:
            value = msgspec.json.decode(value) if value.strip() else None
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            break
    if value is None or isinstance(value, dict):
        return ToolCall(id, name, value or {}, None, native)
    return ToolCall(id, name, {}, str(arguments), native)

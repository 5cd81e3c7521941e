"""The forms in which callers give messages: strings, parts, `Message` values and OpenAI-style dicts."""

import base64
import mimetypes
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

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

Input = str | Part | Message | Mapping[str, Any] | Iterable[str | Part | Message | Mapping[str, Any]]


_BLANK = Text("")


def to_messages(given: Input) -> list[Message]:
    """A list of messages. Neighbouring strings and parts make one user message."""
    if type(given) is str:
        return [Message("user", (Text(given),))]
    items: Any = given
    if type(given) is not list:
        items = [given] if isinstance(given, (str, bytes, Mapping)) or not isinstance(given, Iterable) else list(given)
    messages: list[Message] = []
    loose: list[Any] = []
    for item in items:
        if type(item) is not Message:
            if type(item) is not str and isinstance(item, Mapping):
                item = _from_dict(item, len(messages))
            elif isinstance(item, ToolResult):
                item = Message("tool", (item,))
            if not isinstance(item, Message):
                loose.append(item)
                continue
        if loose:
            messages.append(Message("user", tuple(loose)))
            loose = []
        messages.append(item)
    if loose:
        messages.append(Message("user", tuple(loose)))
    return messages


def require_content(messages: list[Message]) -> list[Message]:
    """`messages`, unless they say nothing."""
    for message in messages:
        if message.parts.count(_BLANK) < len(message.parts):
            return messages
    raise InputError("There is nothing to send.")


def to_storable_messages(given: Input) -> list[Message]:
    """Messages as a store would read them back. One that it could not read would spoil its session for good."""
    messages = to_messages(given)
    if type(given) is str:
        return messages
    try:
        plain = msgspec.to_builtins(messages, builtin_types=(bytes,), enc_hook=plain_text)
        return msgspec.convert(plain, list[Message], builtin_types=(bytes,))
    except (TypeError, RecursionError, msgspec.ValidationError) as problem:
        raise InputError(f"A message is malformed: {problem}.") from None


def _from_dict(given: Mapping[str, Any], at: int) -> Message | Part:
    try:
        if "role" not in given and "type" in given:
            return parse_part(given)
        return parse_message(given)
    except KeyError as missing:
        raise InputError(f"Message {at} lacks {missing}.") from None
    except (AttributeError, TypeError, ValueError) as problem:
        raise InputError(f"Message {at} is malformed: {problem}") from None


def parse_message(given: Mapping[str, Any]) -> Message:
    """A message in the shape of Chat Completions."""
    role, content = given["role"], given.get("content")
    if content is None and role != "assistant":
        raise KeyError("content")
    parts: list[Any] = [Text(content)] if isinstance(content, str) else [parse_part(part) for part in content or ()]
    if role == "tool":
        id = _text(given["tool_call_id"], "tool_call_id")
        return Message(role, (ToolResult(id, content if isinstance(content, str) else tuple(parts)),))
    if role == "assistant":
        if thought := given.get("reasoning_content") or given.get("reasoning"):
            parts.insert(0, Reasoning(_text(thought, "reasoning")))
        for call in given.get("tool_calls") or ():
            id, name = _text(call.get("id") or "", "a call's id"), _text(call["function"]["name"], "a call's name")
            parts.append(parse_tool_call(id, name, call["function"].get("arguments")))
    return Message(role, tuple(parts), pinned=bool(given.get("pinned")))


def _text(value: object, name: str) -> str:
    if isinstance(value, str):
        return value
    raise InputError(f"{name} must be a string, not a {type(value).__name__}.")


def parse_part(given: Any) -> Part:
    """A content part in the shape of Chat Completions."""
    if isinstance(given, str | Part):
        return Text(given) if isinstance(given, str) else given
    kind = given["type"]
    if kind in ("text", "input_text", "output_text", "refusal"):
        return Text(msgspec.convert(given["refusal" if kind == "refusal" else "text"], str))
    if kind in ("image_url", "input_image"):
        url = given["image_url"]
        return media_from_url(url if isinstance(url, str) else url["url"], Image)
    if kind == "input_audio":
        audio = given["input_audio"]
        return Audio(
            base64.b64decode(audio["data"] + "=="), f"audio/{'mpeg' if audio['format'] == 'mp3' else audio['format']}"
        )
    if kind == "file" and "file_data" in given["file"]:
        return media_from_url(given["file"]["file_data"], File, given["file"].get("filename") or "")
    raise InputError(f"a part of type {kind!r} is not understood. Use text, image_url, input_audio or file with data.")


def media_from_url(url: str, kind: type[Image | File], name: str = "") -> Image | Audio | File:
    """Media from a `data:` URL, or a reference to any other URL."""
    if not url.startswith("data:"):
        return kind(b"", mimetypes.guess_type(url.partition("?")[0])[0] or "", url, name)
    header, _, data = url.partition(",")
    return make_media(base64.b64decode(data + "=="), header[5:].partition(";")[0], name)


def parse_tool_call(id: str, name: str, arguments: Any, native: Json | None = None) -> ToolCall:
    """A call whose arguments may be an object, JSON text, or JSON text encoded once more. Cut text is not repaired."""
    value = arguments
    for _ in range(3):
        if isinstance(value, str):
            try:
                value = msgspec.json.decode(value) if value.strip() else None
            except (msgspec.DecodeError, RecursionError, UnicodeError):
                break
    if value is None or isinstance(value, dict):
        return ToolCall(id, name, value or {}, None, native)
    return ToolCall(id, name, {}, str(arguments), native)

"""Parsing the messages of a Chat Completions request."""

from typing import Any

from segue.core.errors import InputError
from segue.core.inputs import parse_part, parse_tool_call
from segue.core.json import Json
from segue.core.messages import Opaque, Part, Reasoning, Text, ToolCall, ToolResult
from segue.gateway.formats.fields import drop_fields, drop_nulls, find_unknown_names, require_string
from segue.gateway.formats.reasoning_envelope import is_envelope
from segue.gateway.formats.request_builder import UNREADABLE_PART, RequestBuilder

NO_CUSTOM_TOOLS = "Chat Completions is served without custom tools. Use /v1/responses."

_SDK_ONLY_FIELDS = frozenset({"parsed", "annotations"})
"""Fields that the SDK's message objects have, and that no server accepts."""
_MESSAGE_FIELDS = _SDK_ONLY_FIELDS.union(
    {"role", "content", "tool_calls", "tool_call_id", "reasoning", "reasoning_content", "reasoning_details"}
)
_TEXT_MESSAGE_FIELDS = frozenset({"role", "content"})
_TOOL_MESSAGE_FIELDS = frozenset({"role", "content", "tool_call_id"})
_CALL_FIELDS = frozenset({"id", "type", "function", "index"})
_TEXT_PART_FIELDS = frozenset({"type", "text"})
_MEDIA_FIELDS = frozenset({"url", "data", "format", "file_data", "filename"})
_KNOWN_PART_TYPES = ("text", "refusal", "image_url", "input_audio")


def parse_message(message: Json, builder: RequestBuilder) -> None:
    """Parse one message, and add it to the request."""
    role = message["role"]
    content = message.get("content")

    # Most messages are a string and nothing more. The encoder writes those as the caller did.
    if type(content) is str:
        if message.keys() == _TEXT_MESSAGE_FIELDS and role in ("user", "assistant", "system"):
            builder.add_text(role, content)
            return
        if role == "tool" and message.keys() == _TOOL_MESSAGE_FIELDS:
            builder.add_tool_result(ToolResult(require_string(message["tool_call_id"]), content))
            return

    unknown_names = find_unknown_names(message, _MESSAGE_FIELDS)
    parts: list[Part]
    if isinstance(content, str):
        parts = [Text(content)]
    else:
        parts = [_parse_part(part, unknown_names) for part in content or ()]
    wire = drop_nulls(message)
    if not _SDK_ONLY_FIELDS.isdisjoint(wire):
        wire = drop_fields(wire, _SDK_ONLY_FIELDS)

    if role == "assistant":
        _add_assistant_message(wire, parts, unknown_names, builder)
    elif role == "tool":
        builder.add_tool_result(_make_tool_result(message, parts), wire, unknown_names)
    elif content is None:
        raise KeyError("content")
    else:
        builder.add_message(role, parts, wire, unknown_names)


def _make_tool_result(message: Json, parts: list[Part]) -> ToolResult:
    call_id = require_string(message["tool_call_id"])
    content: Any = message.get("content")
    if not isinstance(content, str):
        content = tuple(UNREADABLE_PART if isinstance(part, Opaque) else part for part in parts)
    return ToolResult(call_id, content or "")


def _add_assistant_message(
    message: Json, content: list[Part], unknown_names: list[str], builder: RequestBuilder
) -> None:
    """Add an assistant message, with its reasoning before its content and its tool calls after."""
    parts: list[Part] = []
    envelopes = []
    reasoning_text = message.get("reasoning_content") or message.get("reasoning") or ""
    details = message.get("reasoning_details")
    if details:
        envelopes = [detail["data"] for detail in details if is_envelope(detail.get("data"))]
        parts.append(Reasoning(require_string(reasoning_text), {"reasoning_details": details}))
    elif reasoning_text:
        parts.append(Reasoning(require_string(reasoning_text)))

    for part in content:
        is_blank = type(part) is Text and (not part.text or part.text.isspace())
        if not is_blank:
            parts.append(part)
    for call in message.get("tool_calls") or ():
        parts.append(_parse_call(call))

    if envelopes:
        builder.add_restored_message(envelopes, parts, unknown_names)
    else:
        # The original is needed even for a plain call. The encoder would write its arguments with other spacing.
        builder.add_message("assistant", parts, message, unknown_names)


def _parse_call(call: Json) -> ToolCall:
    if "function" not in call:
        raise InputError(NO_CUSTOM_TOOLS)
    function = call["function"]
    name = require_string(function["name"])
    native_names = find_unknown_names(call, _CALL_FIELDS)
    native = {field: call[field] for field in native_names} if native_names else None
    return parse_tool_call(require_string(call.get("id") or ""), name, function.get("arguments"), native)


def _parse_part(part: Json, unknown_names: list[str]) -> Part:
    """Parse one part of a message's content. The names of what Segue does not know are added to `unknown_names`."""
    part_type = part["type"]
    if part_type == "text" and type(part.get("text")) is str:
        unknown_names += find_unknown_names(part, _TEXT_PART_FIELDS)
        return Text(part["text"])
    if part_type == "thinking":
        thinking = part["thinking"]
        if isinstance(thinking, str):
            return Reasoning(thinking)
        return Reasoning("".join(chunk["text"] for chunk in thinking))
    if part_type not in _KNOWN_PART_TYPES and "file_data" not in part.get("file", ()):
        unknown_names.append(require_string(part_type))
        return Opaque(part)

    # The part's value is in the field that has the name of its type.
    value = part[part_type]
    unknown_names += find_unknown_names(part, frozenset({"type", part_type}))
    if isinstance(value, dict):
        unknown_names += find_unknown_names(value, _MEDIA_FIELDS)
        if part_type == "file" and not value["file_data"].startswith(("data:", "http")):
            data_url = f"data:application/pdf;base64,{value['file_data']}"
            part = part | {"file": value | {"file_data": data_url}}
    return parse_part(part)

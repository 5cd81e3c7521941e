"""A caller's Chat Completions request."""

from typing import Any

from segue.core.errors import InputError
from segue.core.inputs import parse_part, parse_tool_call
from segue.core.json import Json
from segue.core.messages import Message, Opaque, Part, Reasoning, Text, ToolResult
from segue.core.passthrough import Original, Passthrough
from segue.core.tools import Tool
from segue.gateway.formats.parsing import (
    UNREADABLE,
    ParsedRequest,
    Source,
    each,
    items_of,
    level_for,
    level_of,
    message_from,
    only_one,
    opened,
    rest,
    take,
    text,
    tool_from,
)
from segue.gateway.formats.reasoning_envelope import is_carrier
from segue.wire.openai_chat.encode import API

_REASONING = ("reasoning_effort", "reasoning", "thinking", "enable_thinking")
_READ = ("role", "content", "tool_calls", "tool_call_id", "reasoning", "reasoning_content", "reasoning_details")
_FUNCTIONS_ONLY = "Chat Completions is served without custom tools. Use /v1/responses."
_SDK_ONLY = ("parsed", "annotations")
"""What the SDK's own message holds, and no server takes."""


def accept(data: bytes) -> ParsedRequest:
    """The request in a body."""
    body = opened(data, "messages", "tools")
    passed = Passthrough(api=API, model=text(body.pop("model")))
    accepted = ParsedRequest(passed=passed, stream=bool(body.pop("stream", False)))
    accepted.messages = each(items_of(body.pop("messages")), _message, accepted.originals)
    for tool in each(items_of(body.pop("tools", None)), _tool, accepted.originals):
        if isinstance(tool, Tool):
            accepted.tools.append(tool)
        else:
            passed.provider_tools = [*passed.provider_tools, tool]
    if body:
        _settings(body, accepted)
    return accepted


def _settings(body: Json, accepted: ParsedRequest) -> None:
    passed, options = accepted.passed, accepted.options
    only_one(body.get("n"), "n")
    if "functions" in body:
        raise InputError("`functions` is not served. Use `tools`.")
    accepted.echo = dict(body.pop("stream_options", {}))
    options |= take(body, temperature="temperature", top_p="top_p", stop="stop", max_tokens="max_tokens")
    passed.max_tokens_field = "max_completion_tokens" if "max_completion_tokens" in body else ""
    options |= take(body, max_tokens="max_completion_tokens")
    options["user"] = body.get("safety_identifier") or body.get("user")
    if choice := body.pop("tool_choice", None):
        choose(choice, accepted)
    passed.reasoning = {name: body.pop(name) for name in _REASONING if name in body}
    options["reasoning"] = _level(passed.reasoning)
    if format := body.pop("response_format", None):
        passed.output, accepted.schema = {"response_format": format}, schema_in(format.get("json_schema") or format)
    if body.get("logprobs") and accepted.stream:
        passed.dropped = [*passed.dropped, "the logprobs of a stream"]
    passed.fields = body


def choose(choice: Any, accepted: ParsedRequest) -> None:
    """Read `tool_choice`, as either of OpenAI's formats has it."""
    if isinstance(choice, str):
        accepted.options["tool_choice"] = "required" if choice == "any" else choice
        if not accepted.tools:
            accepted.passed.managed_fields["tool_choice"] = choice
        return
    accepted.passed.tool_choice, inner = {"tool_choice": choice}, choice.get(choice["type"]) or choice
    if choice["type"] == "function" or inner.get("name") in [tool.name for tool in accepted.tools]:
        accepted.options["tool_choice"] = inner["name"]
    else:
        accepted.options["tool_choice"] = inner.get("mode", "auto")
        accepted.passed.untranslatable = [*accepted.passed.untranslatable, f"tool_choice.{choice['type']}"]


def schema_in(format: Json) -> Json | None:
    """The schema that one of OpenAI's output formats asks for."""
    return None if format.get("type") == "text" else dict(format.get("schema") or {"type": "object"})


def _level(given: Json) -> str | None:
    """OpenAI's switch, or else OpenRouter's, DeepSeek's or DashScope's."""
    nested = given.get("reasoning") or {}
    if effort := given.get("reasoning_effort") or nested.get("effort"):
        return level_of(effort)
    if "max_tokens" in nested:
        return level_for(nested["max_tokens"])
    on = given["thinking"].get("type") != "disabled" if "thinking" in given else given.get("enable_thinking")
    on = nested.get("enabled", on)
    return None if on is None else "medium" if on else "off"


def _tool(wire: Json, originals: list[Original]) -> Tool | Json:
    if wire.get("type") == "custom":
        raise InputError(_FUNCTIONS_ONLY)
    if wire.get("type", "function") != "function":
        return wire
    function = wire["function"]
    unknown = rest(wire, "type", "function") + rest(function, "name", "description", "parameters")
    source = Source(wire if unknown or "strict" in function else None, tuple(unknown))
    return tool_from(originals, source, function["name"], function.get("description"), function.get("parameters"))


def _message(wire: Json, originals: list[Original]) -> Message:
    role, content = wire["role"], wire.get("content")
    if type(content) is str and len(wire) == 2 and role in ("user", "assistant", "system") and "<" not in content[:9]:
        return Message(role, (Text(content),))
    unknown = rest(wire, *_READ, *_SDK_ONLY)
    parts: list[Part] = (
        [Text(content)] if isinstance(content, str) else [_part(part, unknown) for part in content or ()]
    )
    carriers = []
    if role == "tool":
        inside: Any = tuple(UNREADABLE if isinstance(part, Opaque) else part for part in parts)
        parts = [ToolResult(text(wire["tool_call_id"]), content if isinstance(content, str) else inside or "")]
    elif role == "assistant":
        parts = [part for part in parts if not (type(part) is Text and not part.text.strip())]
        details = wire.get("reasoning_details") or []
        carriers = [detail["data"] for detail in details if is_carrier(detail.get("data"))]
        if (thought := wire.get("reasoning_content") or wire.get("reasoning")) or details:
            parts.insert(0, Reasoning(text(thought or ""), {"reasoning_details": details} if details else None))
        for call in wire.get("tool_calls") or ():
            if "function" not in call:
                raise InputError(_FUNCTIONS_ONLY)
            name, arguments = text(call["function"]["name"]), call["function"].get("arguments")
            native = {key: call[key] for key in rest(call, "id", "type", "function", "index")}
            parts.append(parse_tool_call(text(call.get("id") or ""), name, arguments, native or None))
    elif content is None:
        raise KeyError("content")
    written = {key: value for key, value in wire.items() if value is not None and key not in _SDK_ONLY}
    return message_from(API, originals, role, parts, Source(written, tuple(unknown)), carriers)


def _part(wire: Json, unknown: list[str]) -> Part:
    kind = wire["type"]
    if kind == "thinking":
        inner = wire["thinking"]
        return Reasoning(inner if isinstance(inner, str) else "".join(chunk["text"] for chunk in inner))
    if kind not in ("text", "refusal", "image_url", "input_audio") and "file_data" not in wire.get("file", ()):
        unknown.append(text(kind))
        return Opaque(wire)
    unknown += rest(wire, "type", kind)
    if isinstance(inner := wire[kind], dict):
        unknown += rest(inner, "url", "data", "format", "file_data", "filename")
        if kind == "file" and not inner["file_data"].startswith(("data:", "http")):
            wire = wire | {"file": inner | {"file_data": f"data:application/pdf;base64,{inner['file_data']}"}}
    return parse_part(wire)

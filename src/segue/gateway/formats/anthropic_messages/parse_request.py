"""A caller's Messages request."""

import base64
from typing import Any

from segue.core.json import Json
from segue.core.messages import File, Image, Message, Opaque, Part, Reasoning, Text, ToolCall, ToolResult, make_media
from segue.core.passthrough import Original, Passthrough
from segue.core.tools import Tool
from segue.gateway.formats.parsing import (
    UNREADABLE,
    ParsedRequest,
    Source,
    attach_source,
    each,
    items_of,
    level_for,
    level_of,
    message_from,
    opened,
    rest,
    system_from,
    take,
    text,
    tool_from,
)
from segue.gateway.formats.reasoning_envelope import BLANK, is_carrier
from segue.wire.anthropic_messages.decode import native_of_call
from segue.wire.anthropic_messages.encode import API

_BILLING = "x-anthropic-billing-header:"
"""Claude Code opens its system prompt with this block, whose changing text would defeat every other prompt cache."""


def accept(data: bytes) -> ParsedRequest:
    """The request in a body."""
    body = opened(data, "messages", "tools")
    passed = Passthrough(api=API, model=text(body.pop("model")))
    accepted = ParsedRequest(passed=passed, stream=bool(body.pop("stream", False)))
    system = _blocks(given := body.pop("system", []))
    if len(kept := [block for block in system if not block["text"].startswith(_BILLING)]) < len(system):
        passed.dropped = [*passed.dropped, "the billing header in the system prompt"]
    source = Source(
        given if kept == system else kept, tuple(name for block in kept for name in rest(block, "type", "text"))
    )
    accepted.messages = system_from(accepted.originals, [block["text"] for block in kept], source)
    for messages in each(items_of(body.pop("messages")), _messages, accepted.originals):
        accepted.messages += messages
    for tool in each(items_of(body.pop("tools", None)), _tool, accepted.originals):
        if isinstance(tool, Tool):
            accepted.tools.append(tool)
        else:
            passed.provider_tools = [*passed.provider_tools, tool]
    _settings(body, accepted)
    return accepted


def _settings(body: Json, accepted: ParsedRequest) -> None:
    passed, options = accepted.passed, accepted.options
    options |= take(body, temperature="temperature", top_p="top_p", stop="stop_sequences")
    if (limit := body.pop("max_tokens", None)) is not None:
        options["max_tokens"] = limit or 1  # Zero only warms the cache.
    options["user"] = body.get("metadata", {}).get("user_id")
    if choice := body.pop("tool_choice", None):
        name = (
            choice.get("name")
            if choice.get("name") not in [tool.get("name") for tool in passed.provider_tools]
            else None
        )
        options["tool_choice"] = name or {"any": "required", "none": "none"}.get(choice["type"], "auto")
        passed.tool_choice = {"tool_choice": choice}
        passed.untranslatable = [*passed.untranslatable, *(rest(choice, "type", "name"))]
    config, thinking = dict(body.pop("output_config", {})), body.pop("thinking", {})
    if format := config.pop("format", None):
        passed.output, accepted.schema = {"output_config": {"format": format}}, dict(format["schema"])
    if effort := config.pop("effort", None):
        passed.reasoning["output_config"] = {"effort": effort}
    if thinking:
        passed.reasoning["thinking"] = thinking
    if thinking.get("type") == "disabled":
        options["reasoning"] = "off"
    elif thinking or effort:
        options["reasoning"] = level_of(effort) or level_for(thinking.get("budget_tokens", 16_000))
    passed.fields = body | {"output_config": config} if config else body


def _blocks(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _tool(wire: Json, originals: list[Original]) -> Tool | Json:
    if wire.get("type") not in (None, "custom"):
        return wire
    source = Source(wire, tuple(rest(wire, "type", "name", "description", "input_schema")))
    return tool_from(originals, source, wire["name"], wire.get("description"), wire.get("input_schema"))


def _messages(wire: Json, originals: list[Original]) -> list[Message]:
    """A message for each tool result of a turn, then one for the rest."""
    messages, others, unknown = [], [], rest(wire, "role", "content")
    beside = {name: wire[name] for name in unknown}
    for given in _blocks(wire.get("content", []) if beside else wire["content"]):
        block = {key: value for key, value in given.items() if value is not None or key == "content"}
        if block["type"] == "tool_result":
            messages.append(_result(block, originals))
        else:
            others.append(block)
    if others or beside:
        parts = [_part(block, unknown) for block in others]
        seals = [b.get("signature") or b.get("data") or BLANK for b in others if b["type"].endswith("thinking")]
        source = Source(others, tuple(unknown), beside)
        messages.append(message_from(API, originals, wire["role"], parts, source, list(filter(is_carrier, seals))))
    return messages


def _result(block: Json, originals: list[Original]) -> Message:
    content: Any = block.get("content") or ""
    unknown = rest(block, "type", "tool_use_id", "content", "is_error")
    if not isinstance(content, str):
        parts = [_part(inner, unknown) for inner in content]
        content = tuple(part if isinstance(part, Text | Image | File) else UNREADABLE for part in parts)
    result = ToolResult(text(block["tool_use_id"]), content, bool(block.get("is_error")))
    return attach_source(Message("tool", (result,)), Source([block], tuple(unknown)), originals)


def _part(block: Json, unknown: list[str]) -> Part:
    kind, source = block["type"], block.get("source")
    if kind == "text":
        unknown += rest(block, "type", "text", "citations", "parsed_output")
        return Text(text(block["text"]), {"citations": block["citations"]} if block.get("citations") else None)
    if kind == "thinking":
        return Reasoning(text(block["thinking"]), {"signature": block.get("signature")})
    if kind == "redacted_thinking":
        return Reasoning("", {"data": block["data"]})
    if kind == "tool_use":
        unknown += rest(block, "type", "id", "name", "input", "caller", "toolset_name")
        return ToolCall(text(block["id"]), text(block["name"]), dict(block["input"]), None, native_of_call(block))
    if kind in ("image", "document") and source and source["type"] in ("url", "base64", "text"):
        unknown += rest(block, "type", "source")
        if source["type"] == "url":
            return (Image if kind == "image" else File)(url=text(source["url"]))
        if source["type"] == "text":
            return Text(text(source["data"]))
        return make_media(base64.b64decode(source["data"] + "=="), text(source["media_type"]))
    unknown.append(text(kind))
    return Opaque({key: value for key, value in block.items() if key != "cache_control"})

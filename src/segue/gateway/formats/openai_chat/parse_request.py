"""Parsing a Chat Completions request: its tools and options. `parse_messages` reads the conversation."""

from segue.core.errors import InputError
from segue.core.json import Json
from segue.core.options import Level
from segue.gateway.formats.body import decode_body
from segue.gateway.formats.fields import (
    find_unknown_names,
    pop_fields,
    require_list,
    require_one_answer,
    require_string,
)
from segue.gateway.formats.openai_chat.parse_messages import NO_CUSTOM_TOOLS, parse_message
from segue.gateway.formats.openai_options import parse_output_schema, parse_user_and_tool_choice
from segue.gateway.formats.parsed_request import ParsedRequest
from segue.gateway.formats.reasoning_levels import level_from_budget, level_from_effort
from segue.gateway.formats.request_builder import RequestBuilder
from segue.wire.openai_chat.encode import API

_OPTION_BY_FIELD = {
    "temperature": "temperature",
    "top_p": "top_p",
    "stop": "stop",
    "max_tokens": "max_tokens",
    "max_completion_tokens": "max_tokens",  # This is the newer name. It comes last, so that it wins.
}
_REASONING_FIELDS = ("reasoning_effort", "reasoning", "thinking", "enable_thinking")
"""The fields that turn reasoning on at OpenAI, OpenRouter, DeepSeek and DashScope, in that order."""
_TOOL_FIELDS = frozenset({"type", "function"})
_FUNCTION_FIELDS = frozenset({"name", "description", "parameters"})


def parse_chat_request(data: bytes) -> ParsedRequest:
    """Parse the body of a Chat Completions request."""
    body = decode_body(data, item_lists=("messages", "tools"))
    builder = RequestBuilder(api=API, model=require_string(body.pop("model")))
    stream = bool(body.pop("stream", False))
    for message in require_list(body.pop("messages")):
        parse_message(message, builder)
    for tool in require_list(body.pop("tools", [])):
        _parse_tool(tool, builder)
    if not body:
        return builder.build(body, stream)

    require_one_answer(body.get("n"), "n")
    if "functions" in body:
        raise InputError("`functions` is not served. Use `tools`.")
    stream_options = dict(body.pop("stream_options", {}))
    _parse_options(body, builder)
    if stream and body.get("logprobs"):
        builder.dropped.append("the logprobs of a stream")
    return builder.build(body, stream, include_usage=bool(stream_options.get("include_usage")))


def _parse_tool(tool: Json, builder: RequestBuilder) -> None:
    tool_type = tool.get("type", "function")
    if tool_type == "custom":
        raise InputError(NO_CUSTOM_TOOLS)
    if tool_type != "function":
        builder.provider_tools.append(tool)
        return
    function = tool["function"]
    unknown_names = find_unknown_names(tool, _TOOL_FIELDS) + find_unknown_names(function, _FUNCTION_FIELDS)
    wire = tool if unknown_names or "strict" in function else None
    builder.add_tool(function["name"], function.get("description"), function.get("parameters"), wire, unknown_names)


def _parse_options(body: Json, builder: RequestBuilder) -> None:
    """Take the fields that Segue has options for out of the body."""
    if "max_completion_tokens" in body:
        builder.max_tokens_field = "max_completion_tokens"
    builder.take_options(body, _OPTION_BY_FIELD)
    parse_user_and_tool_choice(body, builder)

    builder.reasoning = pop_fields(body, _REASONING_FIELDS)
    builder.options["reasoning"] = _find_reasoning_level(builder.reasoning)

    response_format = body.pop("response_format", None)
    if response_format:
        builder.output = {"response_format": response_format}
        builder.schema = parse_output_schema(response_format.get("json_schema") or response_format)


def _find_reasoning_level(fields: Json) -> Level | None:
    """Find the level that any of the `_REASONING_FIELDS` asks for."""
    openrouter = fields.get("reasoning") or {}
    effort = fields.get("reasoning_effort") or openrouter.get("effort")
    if effort:
        return level_from_effort(effort)
    if "max_tokens" in openrouter:
        return level_from_budget(openrouter["max_tokens"])

    enabled = fields.get("enable_thinking")
    if "thinking" in fields:
        enabled = fields["thinking"].get("type") != "disabled"
    enabled = openrouter.get("enabled", enabled)
    if enabled is None:
        return None
    return "medium" if enabled else "off"

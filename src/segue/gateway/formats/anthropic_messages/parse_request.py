"""Parsing a Messages request: its system prompt, tools and options. `parse_messages` reads the conversation."""

from typing import Any

from segue.core.json import Json
from segue.gateway.formats.anthropic_messages.parse_messages import parse_turn, to_blocks
from segue.gateway.formats.body import decode_body
from segue.gateway.formats.fields import find_unknown_names, require_list, require_string
from segue.gateway.formats.parsed_request import ParsedRequest
from segue.gateway.formats.reasoning_levels import level_from_budget, level_from_effort
from segue.gateway.formats.request_builder import RequestBuilder
from segue.wire.anthropic_messages.encode import API

_BILLING_PREFIX = "x-anthropic-billing-header:"
"""Claude Code starts its system prompt with such a block. Its text changes, which would defeat other prompt caches."""
_DEFAULT_THINKING_BUDGET = 16_000
"""The budget that is assumed when thinking is turned on with neither a budget nor an effort."""
_OPTION_BY_FIELD = {"temperature": "temperature", "top_p": "top_p", "stop_sequences": "stop"}
_TOOL_CHOICE_BY_TYPE = {"any": "required", "none": "none"}
_SYSTEM_BLOCK_FIELDS = frozenset({"type", "text"})
_PLAIN_TOOL_FIELDS = frozenset({"name", "description", "input_schema"})
_TOOL_FIELDS = _PLAIN_TOOL_FIELDS | {"type"}
_TOOL_CHOICE_FIELDS = frozenset({"type", "name"})


def parse_messages_request(data: bytes) -> ParsedRequest:
    """Parse the body of a Messages request."""
    body = decode_body(data, item_lists=("messages", "tools"))
    builder = RequestBuilder(api=API, model=require_string(body.pop("model")))
    stream = bool(body.pop("stream", False))
    if "system" in body:
        _parse_system_prompt(body.pop("system"), builder)
    for turn in require_list(body.pop("messages")):
        parse_turn(turn, builder)
    for tool in require_list(body.pop("tools", [])):
        _parse_tool(tool, builder)
    _parse_options(body, builder)
    return builder.build(body, stream)


def _parse_system_prompt(system: Any, builder: RequestBuilder) -> None:
    all_blocks = to_blocks(system)
    blocks = [block for block in all_blocks if not block["text"].startswith(_BILLING_PREFIX)]
    if len(blocks) < len(all_blocks):
        builder.dropped.append("the billing header in the system prompt")
        system = blocks
    unknown_names = [name for block in blocks for name in find_unknown_names(block, _SYSTEM_BLOCK_FIELDS)]
    builder.add_system_prompt([block["text"] for block in blocks], system, unknown_names)


def _parse_tool(tool: Json, builder: RequestBuilder) -> None:
    if tool.get("type") not in (None, "custom"):
        builder.provider_tools.append(tool)
        return
    is_plain = tool.keys() == _PLAIN_TOOL_FIELDS and type(tool["description"]) is str
    is_plain = is_plain and type(tool["input_schema"]) is dict
    wire = None if is_plain else tool
    unknown_names = find_unknown_names(tool, _TOOL_FIELDS)
    builder.add_tool(tool["name"], tool.get("description"), tool.get("input_schema"), wire, unknown_names)


def _parse_options(body: Json, builder: RequestBuilder) -> None:
    """Take the fields that Segue has options for out of the body."""
    builder.take_options(body, _OPTION_BY_FIELD)
    if "max_tokens" in body:
        builder.options["max_tokens"] = body.pop("max_tokens") or 1  # Callers send zero only to warm the cache.
    builder.options["user"] = body.get("metadata", {}).get("user_id")

    tool_choice = body.pop("tool_choice", None)
    if tool_choice:
        _parse_tool_choice(tool_choice, builder)

    output_config = dict(body.pop("output_config", {}))
    output_format = output_config.pop("format", None)
    if output_format:
        builder.output = {"output_config": {"format": output_format}}
        builder.schema = dict(output_format["schema"])
    _parse_reasoning(body.pop("thinking", {}), output_config.pop("effort", None), builder)
    if output_config:
        body["output_config"] = output_config


def _parse_tool_choice(choice: Json, builder: RequestBuilder) -> None:
    name = choice.get("name")
    provider_tool_names = [tool.get("name") for tool in builder.provider_tools]
    if name and name not in provider_tool_names:
        builder.options["tool_choice"] = name
    else:
        builder.options["tool_choice"] = _TOOL_CHOICE_BY_TYPE.get(choice["type"], "auto")
    builder.tool_choice = {"tool_choice": choice}
    builder.untranslatable += find_unknown_names(choice, _TOOL_CHOICE_FIELDS)


def _parse_reasoning(thinking: Json, effort: object, builder: RequestBuilder) -> None:
    if effort:
        builder.reasoning["output_config"] = {"effort": effort}
    if thinking:
        builder.reasoning["thinking"] = thinking

    if thinking.get("type") == "disabled":
        builder.options["reasoning"] = "off"
    elif effort:
        builder.options["reasoning"] = level_from_effort(effort)
    elif thinking:
        builder.options["reasoning"] = level_from_budget(thinking.get("budget_tokens", _DEFAULT_THINKING_BUDGET))

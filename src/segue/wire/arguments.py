"""Repairs the arguments of tool calls, with the tool's JSON schema as the guide."""

from typing import Any

import msgspec

from segue.core.inputs import parse_tool_call
from segue.core.json import Json
from segue.core.messages import ToolCall
from segue.core.tools import Tool

_PYTHON_LITERALS = {"True": "true", "False": "false", "None": "null"}
"""Python's words, which models sometimes write in place of JSON's."""


def repair_call(call: ToolCall, tool: Tool | None) -> ToolCall:
    """Return a call with the caller's name for the tool, and without extra layers around its arguments.

    Some models, Kimi among them, wrap the arguments in one more object, or write a list or an object as a string.
    """
    properties = tool.parameters.get("properties", {}) if tool else {}
    arguments = dict(_unwrap_arguments(call, properties))
    for name, value in arguments.items():
        looks_like_json = isinstance(value, str) and value.startswith(("{", "["))
        if looks_like_json and name in properties:
            arguments[name] = parse_argument(value, properties[name])
    tool_name = tool.name if tool else call.name
    return ToolCall(call.id, tool_name, arguments, call.incomplete, call.native)


def parse_argument(text: str, schema: Any) -> Any:
    """Convert an argument that arrived as text to the type that its schema asks for.

    It stays text if the schema allows text or names no type, or if the text is not JSON.
    """
    allowed_types = _find_allowed_types(schema)
    if text == "null" and "null" in allowed_types:
        return None
    if "string" in allowed_types or not allowed_types:
        return text
    json_text = _PYTHON_LITERALS.get(text.strip(), text)
    try:
        return msgspec.json.decode(json_text)
    except (msgspec.DecodeError, RecursionError):
        return text


def _unwrap_arguments(call: ToolCall, properties: Json) -> Json:
    """Return the inner arguments of a call such as `{"name": "ls", "arguments": {...}}`, or else the call's own."""
    keys = list(call.arguments)
    if "name" in keys and call.arguments["name"] == call.name:
        keys.remove("name")
    if len(keys) != 1 or keys[0] in properties:
        return call.arguments

    # Without a schema that says otherwise, `input` and the like may well be the tool's own parameter.
    wrapper_keys = ("arguments", "parameters", "args", "input", call.name) if properties else ("arguments",)
    if keys[0] not in wrapper_keys:
        return call.arguments
    inner_call = parse_tool_call(call.id, call.name, call.arguments[keys[0]])
    return inner_call.arguments if inner_call.incomplete is None else call.arguments


def _find_allowed_types(schema: Any) -> set[str]:
    """Find the names of the JSON types that a schema allows. The set is empty if the schema does not say."""
    if not isinstance(schema, dict):
        return set()
    types: set[str] = set()
    declared = schema.get("type")
    if declared:
        types.update([declared] if isinstance(declared, str) else declared)
    elif "$ref" in schema:
        types.add("object")
    if any(isinstance(value, str) for value in schema.get("enum", ())):
        types.add("string")
    for alternative in schema.get("anyOf") or schema.get("oneOf") or ():
        types |= _find_allowed_types(alternative)
    return types

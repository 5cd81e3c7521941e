"""Arguments as the tool's schema means them."""

from typing import Any

import msgspec

from segue.core.inputs import parse_tool_call
from segue.core.messages import ToolCall
from segue.core.tools import Tool


def _types(schema: Any) -> set[str]:
    if not isinstance(schema, dict):
        return set()
    given = schema.get("type") or ("object" if "$ref" in schema else [])
    kinds = {given} if isinstance(given, str) else set(given)
    if any(isinstance(value, str) for value in schema.get("enum", ())):
        kinds.add("string")
    return kinds.union(*map(_types, schema.get("anyOf") or schema.get("oneOf") or ()))


def typed(text: str, schema: Any) -> Any:
    """A value that arrived as text. It stays text where the schema allows text, or where it is not JSON."""
    kinds = _types(schema)
    if "string" in kinds or not kinds:
        return None if text == "null" and "null" in kinds else text
    try:
        return msgspec.json.decode({"True": "true", "False": "false", "None": "null"}.get(text.strip(), text))
    except (msgspec.DecodeError, RecursionError):
        return text


def unwrapped(call: ToolCall, tool: Tool | None) -> ToolCall:
    """A call without the extra wrapping or encoding that some models, Kimi among them, put around arguments."""
    declared = tool.parameters.get("properties", {}) if tool else {}
    arguments, incomplete = call.arguments, call.incomplete
    keys = [key for key in arguments if not (key == "name" and arguments[key] == call.name)]
    # Without a schema that says otherwise, `input` and the like may well be the tool's own parameter.
    wrappers = ("arguments", "parameters", "args", "input", call.name) if declared else ("arguments",)
    if len(keys) == 1 and keys[0] in wrappers and keys[0] not in declared:
        inner = parse_tool_call(call.id, call.name, arguments[keys[0]])
        arguments = inner.arguments if inner.incomplete is None else arguments
    nested = {
        key: typed(value, declared[key])
        for key, value in arguments.items()
        if isinstance(value, str) and value[:1] in ("{", "[") and key in declared
    }
    return ToolCall(call.id, tool.name if tool else call.name, arguments | nested, incomplete, call.native)

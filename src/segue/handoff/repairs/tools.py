"""Tool names and schemas that every provider takes. Arguments are still checked against the original schema."""

import functools
import hashlib
import re
from typing import Any

from segue.catalog.facts import Facts, Model
from segue.core.json import Json
from segue.core.tools import Tool
from segue.core.views import View

_MAX_INLINED = 200
"""References followed in one schema. Past that they stay references, as inlining can grow without bound."""


@functools.lru_cache(maxsize=4096)
def legal_name(name: str) -> str:
    """A tool's name within the rules of all providers."""
    if re.fullmatch("[a-zA-Z_][a-zA-Z0-9_-]{0,63}", name):
        return name
    digest = hashlib.blake2b(name.encode(errors="replace")).hexdigest()[:6]
    return f"{re.sub('^[0-9-]|[^a-zA-Z0-9_-]', '_', name)[:57]}_{digest}"


def adapt_tools(view: View, model: Model) -> None:
    tools = []
    for tool in view.tools:
        adapted = _adapted(tool, model.facts) or tool
        if view.find_original(tool) and adapted.name == tool.name and not model.facts.inline_refs:
            adapted = tool  # A gateway's caller wrote it for this format.
        if adapted.name != tool.name:
            view.note("tool", f"offered the tool {tool.name} as {adapted.name}")
        if adapted is not tool and tool.parameters.keys() - adapted.parameters.keys():
            view.note("schema", "rewrote a tool's schema without keywords that the model refuses")
        view.offered[adapted.name] = tool
        tools.append(adapted)
    view.tools = tuple(tools)
    choice = view.options.get("tool_choice")
    if not tools:
        view.options.pop("tool_choice", None)
    elif isinstance(choice, str):
        view.options["tool_choice"] = legal_name(choice)


def _adapted(tool: Tool, facts: Facts) -> Tool | None:
    schema = tool.parameters
    if "$ref" in schema or (facts.inline_refs and ("$defs" in schema or "definitions" in schema)):
        schema = _inlined(schema)
    # OpenAI and Anthropic both insist on a plain object at the top.
    for keyword in ("anyOf", "oneOf", "allOf"):
        if keyword in schema:
            schema = _inlined(schema)
            properties = {k: v for branch in schema.pop(keyword) for k, v in branch.get("properties", {}).items()}
            schema["properties"] = properties | schema.get("properties", {})
    if schema.get("type") != "object" or "properties" not in schema:
        schema = {"properties": {}} | schema | {"type": "object"}
    name = legal_name(tool.name)
    return None if schema is tool.parameters and name == tool.name else Tool(name, tool.description, schema)


def _inlined(root: Json) -> Json:
    """A schema with its references replaced by what they name, except those that recur."""
    followed, left_over = 0, False

    def walk(node: Any, within: tuple[str, ...]) -> Any:
        nonlocal followed, left_over
        if isinstance(node, list):
            return [walk(item, within) for item in node]
        if not isinstance(node, dict):
            return node
        if isinstance(ref := node.get("$ref"), str):
            table, _, name = ref.removeprefix("#/").partition("/")
            if ref not in within and followed < _MAX_INLINED and name in root.get(table, ()):
                followed += 1
                return walk(root[table][name] | {k: v for k, v in node.items() if k != "$ref"}, (*within, ref))
            left_over = True
        return {key: walk(value, within) for key, value in node.items()}

    tables = {key: root[key] for key in ("$defs", "definitions") if key in root}
    schema: Json = walk({key: value for key, value in root.items() if key not in tables}, ())
    return schema | tables if left_over else schema

"""Tool names and schemas that every provider takes. Arguments are still checked against the caller's own schema."""

from typing import Any

from segue.catalog.facts import Facts, Model
from segue.core.json import Json
from segue.core.tools import Tool
from segue.core.views import View
from segue.handoff.repairs.identifiers import make_legal_name
from segue.handoff.repairs.state import ChangeCounter

_DEFINITION_KEYWORDS = ("$defs", "definitions")
_MAX_INLINED_REFERENCES = 200
"""The most references that are replaced in one schema. Later ones stay, as inlining can grow without bound."""


def adapt_tools(view: View, model: Model) -> None:
    """Give each tool a name and a schema that the model accepts, and make `tool_choice` agree."""
    if not view.tools:
        view.options.pop("tool_choice", None)
        return
    changes = ChangeCounter()
    adapted_tools = []
    for tool in view.tools:
        adapted = _adapt_tool(tool, view, model.facts)
        if adapted is not tool:
            _note_adaptation(tool, adapted, changes)
        view.offered[adapted.name] = tool
        adapted_tools.append(adapted)
    view.tools = tuple(adapted_tools)
    view.changes += changes.to_list()
    choice = view.options.get("tool_choice")
    if isinstance(choice, str):
        view.options["tool_choice"] = make_legal_name(choice)


def _adapt_tool(tool: Tool, view: View, facts: Facts) -> Tool:
    """Return the tool itself if the model accepts it, and otherwise an adapted copy."""
    name = make_legal_name(tool.name)
    schema = _adapt_schema(tool.parameters, facts)
    if name == tool.name:
        if schema is tool.parameters:
            return tool
        if view.find_original(tool) and not facts.inline_refs:
            return tool  # The caller wrote this schema for the model's own format.
    return Tool(name, tool.description, schema)


def _note_adaptation(tool: Tool, adapted: Tool, changes: ChangeCounter) -> None:
    if adapted.name != tool.name:
        changes.note("tool", f"offered the tool {tool.name} as {adapted.name}")
    lost_keywords = tool.parameters.keys() - adapted.parameters.keys()
    if lost_keywords:
        changes.note("schema", "rewrote a tool's schema without keywords that the model refuses")


def _adapt_schema(schema: Json, facts: Facts) -> Json:
    """Return the schema itself if the model accepts it, and otherwise an adapted copy.

    OpenAI and Anthropic both insist on a plain object at the top.
    """
    has_refused_definitions = facts.inline_refs and any(keyword in schema for keyword in _DEFINITION_KEYWORDS)
    if "$ref" in schema or has_refused_definitions:
        schema = _ReferenceInliner(schema).run()
    for keyword in ("anyOf", "oneOf", "allOf"):
        if keyword in schema:
            schema = _merge_branches(schema, keyword)
    if schema.get("type") != "object" or "properties" not in schema:
        schema = {"properties": {}, **schema, "type": "object"}
    return schema


def _merge_branches(schema: Json, keyword: str) -> Json:
    """Copy a schema, with the properties of all the branches under `keyword` in place of the branches."""
    merged = _ReferenceInliner(schema).run()
    properties: Json = {}
    for branch in merged.pop(keyword):
        properties.update(branch.get("properties", {}).items())
    merged["properties"] = properties | merged.get("properties", {})
    return merged


class _ReferenceInliner:
    """Copies a schema with each `$ref` replaced by what it names. A reference that leads back to itself stays."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._inlined_count = 0
        self._has_references_left = False

    def run(self) -> Json:
        """Return the copy. It keeps the definitions only if a reference still needs them."""
        definitions = {keyword: self._root[keyword] for keyword in _DEFINITION_KEYWORDS if keyword in self._root}
        rest = {keyword: value for keyword, value in self._root.items() if keyword not in definitions}
        schema: Json = self._inline(rest, ())
        if self._has_references_left:
            schema.update(definitions)
        return schema

    def _inline(self, node: Any, open_references: tuple[str, ...]) -> Any:
        """Copy one node. `open_references` are those that were followed to reach it."""
        if isinstance(node, list):
            return [self._inline(item, open_references) for item in node]
        if not isinstance(node, dict):
            return node
        reference = node.get("$ref")
        if isinstance(reference, str):
            table, _, name = reference.removeprefix("#/").partition("/")
            may_follow = reference not in open_references and self._inlined_count < _MAX_INLINED_REFERENCES
            if may_follow and name in self._root.get(table, ()):
                self._inlined_count += 1
                other_keywords = {keyword: value for keyword, value in node.items() if keyword != "$ref"}
                return self._inline(self._root[table][name] | other_keywords, (*open_references, reference))
            self._has_references_left = True
        return {keyword: self._inline(value, open_references) for keyword, value in node.items()}

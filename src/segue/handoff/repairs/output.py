"""Asking for an answer that follows a JSON Schema."""

import contextlib

from segue.catalog.facts import Model
from segue.core.json import Json, dumps
from segue.core.views import View

_COPIED_KEYWORDS = {"type", "enum", "const", "$ref", "description", "title"}
_REBUILT_KEYWORDS = {"properties", "$defs", "items", "anyOf", "required", "additionalProperties"}
_IGNORED_KEYWORDS = {"default", "$schema"}
_UNENFORCEABLE_KEYWORDS = {"oneOf", "allOf", "prefixItems", "not", "definitions"}
_KNOWN_KEYWORDS = _COPIED_KEYWORDS | _REBUILT_KEYWORDS | _IGNORED_KEYWORDS
"""Any other keyword is a constraint, such as `minimum`. It moves to the description."""


class _NotStrictError(Exception):
    """The schema cannot be written in the subset that all providers enforce."""


def ask_for_output(view: View, model: Model) -> None:
    """Have the provider enforce the schema where it can, and otherwise put the schema in the prompt."""
    schema = view.schema
    if schema is None:
        return
    # An enforced schema leaves no way to write an emulated call, and several providers refuse it beside native tools.
    if model.facts.structured and schema.get("type") == "object" and not view.offered:
        with contextlib.suppress(_NotStrictError):
            view.schema = _make_strict(schema)
            return
    view.schema = None
    view.instructions.append(
        f"Give your final answer as one JSON value, and nothing else, by this schema:\n{dumps(schema).decode()}"
    )
    view.note("output", "asked for the output's schema in the prompt")


def _make_strict(schema: object) -> Json:
    """Rewrite a schema in the subset that all providers enforce: closed objects, all fields required, no constraints.

    Raises:
        _NotStrictError: That would change what the schema means.
    """
    if not isinstance(schema, dict) or schema.keys() & _UNENFORCEABLE_KEYWORDS:
        raise _NotStrictError
    if "$ref" in schema:
        return {"$ref": schema["$ref"]}  # OpenAI allows nothing beside it.
    strict = _copy_own_keywords(schema)
    for keyword in ("properties", "$defs"):
        if keyword in schema:
            strict[keyword] = {name: _make_strict(inner) for name, inner in schema[keyword].items()}
    if "anyOf" in schema:
        strict["anyOf"] = [_make_strict(inner) for inner in schema["anyOf"]]
    if "items" in schema or schema.get("type") == "array":
        strict["items"] = _make_strict(schema.get("items"))
    if "properties" in schema or schema.get("type") == "object":
        if "properties" not in schema or schema.get("additionalProperties"):
            raise _NotStrictError
        strict["required"] = list(schema["properties"])
        strict["additionalProperties"] = False
    return strict


def _copy_own_keywords(schema: Json) -> Json:
    """Copy the keywords that hold no further schema, and write the constraints into the description."""
    strict = {keyword: value for keyword, value in schema.items() if keyword in _COPIED_KEYWORDS}
    if "enum" in schema and "type" not in schema and all(isinstance(value, str) for value in schema["enum"]):
        strict["type"] = "string"
    allows_anything = schema.keys().isdisjoint({"type", "enum", "const", "anyOf"})
    if allows_anything:
        raise _NotStrictError
    constraints = {keyword: value for keyword, value in schema.items() if keyword not in _KNOWN_KEYWORDS}
    if constraints:
        strict["description"] = f"{schema.get('description', '')} {dumps(constraints).decode()}".strip()
    return strict

"""Asking for an answer that follows a schema."""

from typing import Any

from segue.catalog.facts import Model
from segue.core.json import Json, dumps
from segue.core.views import View

_STRUCTURE = {"type", "enum", "const", "$ref", "description", "title"}
_NESTED = {"properties", "$defs", "items", "anyOf", "required", "additionalProperties"}


class _NotStrict(Exception):
    pass


def ask_for_output(view: View, model: Model) -> None:
    """Have the provider enforce the schema where it can, and otherwise put the schema in the prompt."""
    if (schema := view.schema) is None:
        return
    view.schema = None
    # An enforced schema leaves no way to write an emulated call, and several providers refuse it beside native ones.
    if model.facts.structured and schema.get("type") == "object" and not view.offered:
        try:
            view.schema = _strict(schema)
        except _NotStrict:
            pass
        else:
            return
    view.instructions.append(
        f"Give your final answer as one JSON value, and nothing else, by this schema:\n{dumps(schema).decode()}"
    )
    view.note("output", "asked for the output's schema in the prompt")


def _strict(schema: Any) -> Json:
    """A schema in the subset that all providers enforce: closed objects, every field required, no constraints."""
    if not isinstance(schema, dict) or schema.keys() & {"oneOf", "allOf", "prefixItems", "not", "definitions"}:
        raise _NotStrict
    if "$ref" in schema:
        return {"$ref": schema["$ref"]}  # OpenAI allows nothing beside it.
    strict = {key: value for key, value in schema.items() if key in _STRUCTURE}
    if "enum" in schema and "type" not in schema and all(isinstance(value, str) for value in schema["enum"]):
        strict["type"] = "string"
    if not strict.keys() & {"type", "enum", "const"} and "anyOf" not in schema:
        raise _NotStrict
    if constraints := {k: v for k, v in schema.items() if k not in _STRUCTURE | _NESTED | {"default", "$schema"}}:
        strict["description"] = f"{schema.get('description', '')} {dumps(constraints).decode()}".strip()
    for key in ("properties", "$defs"):
        if key in schema:
            strict[key] = {name: _strict(inner) for name, inner in schema[key].items()}
    if "anyOf" in schema:
        strict["anyOf"] = [_strict(inner) for inner in schema["anyOf"]]
    if "items" in schema or schema.get("type") == "array":
        strict["items"] = _strict(schema.get("items"))
    if "properties" in schema or schema.get("type") == "object":
        if "properties" not in schema or schema.get("additionalProperties"):
            raise _NotStrict
        strict |= {"required": list(schema["properties"]), "additionalProperties": False}
    return strict

"""Translating Google's subset of OpenAPI schemas into JSON Schema."""

from segue.core.json import Json
from segue.gateway.formats.gemini.field_names import normalize_fields

_COUNT_KEYWORDS = frozenset({"minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties"})
"""Google's JSON may give the numbers of these keywords as strings."""


def to_json_schema(google_schema: Json) -> Json:
    """Translate a schema and all of the schemas in it. The argument is not changed."""
    schema = normalize_fields(google_schema).copy()
    schema.pop("propertyOrdering", None)
    if "type" in schema:
        type_name = schema["type"].lower()
        is_nullable = schema.pop("nullable", False)
        schema["type"] = [type_name, "null"] if is_nullable else type_name
    if "properties" in schema:
        schema["properties"] = {name: to_json_schema(inner) for name, inner in schema["properties"].items()}
    if "items" in schema:
        schema["items"] = to_json_schema(schema["items"])
    if "anyOf" in schema:
        schema["anyOf"] = [to_json_schema(inner) for inner in schema["anyOf"]]
    if not _COUNT_KEYWORDS.isdisjoint(schema):
        for keyword in _COUNT_KEYWORDS.intersection(schema):
            schema[keyword] = int(schema[keyword])
    return schema

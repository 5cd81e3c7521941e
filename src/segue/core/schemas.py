"""Python types as JSON Schema, and JSON as those types. Pydantic models work without Segue importing Pydantic."""

import re
from typing import Any

import msgspec

from segue.core.errors import InputError
from segue.core.json import Json


def schema_of(kind: Any) -> Json:
    """The JSON Schema of a type, with an object's own fields at the top."""
    definitions: Json = {}

    def foreign(model: type) -> Json:
        if not hasattr(model, "model_json_schema"):
            raise NotImplementedError
        schema: Json = model.model_json_schema()
        definitions.update(schema.pop("$defs", {}))
        return schema

    try:
        schema = msgspec.json.schema(kind, schema_hook=foreign)
    except TypeError as problem:
        raise InputError(f"{getattr(kind, '__name__', kind)} cannot be described as JSON: {problem}") from None
    definitions |= schema.pop("$defs", {})
    if root := schema.get("$ref"):
        name = root.rpartition("/")[2]
        schema = dict(definitions[name])
        if not re.search(f'"{re.escape(root)}"', msgspec.json.encode(definitions).decode()):
            del definitions[name]
    return schema | {"$defs": definitions} if definitions else schema


def convert(value: Any, kind: Any) -> Any:
    """JSON data as `kind`, which may also be a JSON Schema. A `ValueError` says what does not match."""
    if isinstance(kind, dict):
        import jsonschema_rs

        try:
            # No retriever: a schema's `$ref` must never make Segue read a URL or a file.
            jsonschema_rs.validate(kind, value, retriever=_no_retrieval)
        except jsonschema_rs.ValidationError as problem:
            raise ValueError(f"{problem.message} - at `{'.'.join(map(str, ['$', *problem.instance_path]))}`") from None
        return value
    try:
        return msgspec.convert(value, kind, strict=False, dec_hook=lambda model, data: model.model_validate(data))
    except msgspec.ValidationError as problem:
        raise ValueError(str(problem)) from None


def validate_schema(schema: Json) -> Json:
    """A caller's JSON Schema. A wrong one would otherwise be blamed on the model, after it has been paid for."""
    import jsonschema_rs

    try:
        jsonschema_rs.validator_for(schema, retriever=_no_retrieval)
    except ValueError as problem:
        raise InputError(f"`output` is not a usable JSON Schema: {str(problem).splitlines()[0]}.") from None
    return schema


def parse_output(text: str, kind: Any) -> Any:
    """An answer as `kind`. Models that are only asked for JSON often put a code fence or a sentence around it."""
    fenced = re.search(r"```(?:json)?\s*\n(.*)```", text, re.S)
    start, end = re.search(r"[{\[]", text), max(text.rfind("}"), text.rfind("]")) + 1
    for candidate in (text, fenced[1] if fenced else "", text[start.start() : end] if start else ""):
        try:
            data = msgspec.json.decode(candidate)
        except (msgspec.DecodeError, RecursionError):
            continue
        return convert(data, kind)
    raise ValueError("it is not valid JSON")


def _no_retrieval(uri: str) -> Json:
    raise ValueError(f"{uri} is outside the schema")

"""Python types as JSON Schema, and JSON data as those types.

Pydantic models work too, although Segue never imports Pydantic.
"""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from segue.core.errors import InputError
from segue.core.json import Json


def schema_of(kind: Any) -> Json:
    """Build the JSON Schema of a type, with an object's own fields at the top and not behind a `$ref`.

    Raises:
        InputError: The type cannot be described as JSON.
    """
    definitions: Json = {}

    def describe_pydantic_model(model: type) -> Json:
        if not hasattr(model, "model_json_schema"):
            raise NotImplementedError  # This tells msgspec that the hook does not know the type either.
        model_schema: Json = model.model_json_schema()
        definitions.update(model_schema.pop("$defs", {}))
        return model_schema

    try:
        schema = msgspec.json.schema(kind, schema_hook=describe_pydantic_model)
    except TypeError as problem:
        raise InputError(f"{getattr(kind, '__name__', kind)} cannot be described as JSON: {problem}") from None
    definitions.update(schema.pop("$defs", {}))

    root_reference = schema.get("$ref")
    if root_reference:
        root_name = root_reference.rpartition("/")[2]
        schema = dict(definitions[root_name])
        is_recursive = f'"{root_reference}"' in msgspec.json.encode(definitions).decode()
        if not is_recursive:
            del definitions[root_name]
    if definitions:
        schema["$defs"] = definitions
    return schema


def convert(value: Any, kind: Any) -> Any:
    """Convert JSON data to the type `kind`. If `kind` is a JSON Schema, only check the data against it.

    Raises:
        ValueError: The data does not match. The message says where and why.
    """
    if isinstance(kind, dict):
        _check_against_schema(value, kind)
        return value
    try:
        return msgspec.convert(value, kind, strict=False, dec_hook=_convert_to_pydantic_model)
    except msgspec.ValidationError as problem:
        raise ValueError(str(problem)) from None


def _convert_to_pydantic_model(model: Any, data: object) -> object:
    return model.model_validate(data)


def _check_against_schema(value: object, schema: Json) -> None:
    import jsonschema_rs

    try:
        jsonschema_rs.validate(schema, value, retriever=_refuse_retrieval)
    except jsonschema_rs.ValidationError as problem:
        path = ".".join(map(str, ["$", *problem.instance_path]))
        raise ValueError(f"{problem.message} - at `{path}`") from None


def validate_schema(schema: Json) -> Json:
    """Return a caller's JSON Schema, or raise an `InputError` if it is not usable.

    A wrong schema would otherwise be blamed on the model, after the call has been paid for.
    """
    import jsonschema_rs

    try:
        jsonschema_rs.validator_for(schema, retriever=_refuse_retrieval)
    except ValueError as problem:
        first_line = str(problem).splitlines()[0]
        raise InputError(f"`output` is not a usable JSON Schema: {first_line}.") from None
    return schema


def _refuse_retrieval(uri: str) -> Json:
    """Refuse to follow a `$ref` out of its schema. A schema must never make Segue read a URL or a file."""
    raise ValueError(f"{uri} is outside the schema")


def parse_output(text: str, kind: Any) -> Any:
    """Read a model's answer as `kind`, which is a type or a JSON Schema.

    Raises:
        ValueError: The answer holds no JSON, or its JSON does not match.
    """
    for candidate in _find_json_candidates(text):
        try:
            data = msgspec.json.decode(candidate)
        except (msgspec.DecodeError, RecursionError):
            continue
        return convert(data, kind)
    raise ValueError("it is not valid JSON")


def _find_json_candidates(text: str) -> Iterator[str]:
    """Yield the parts of an answer that may be its JSON, the most likely first.

    A model that is only asked for JSON, and not forced to write it, often puts a code fence or a sentence around it.
    """
    yield text
    code_block = re.search(r"```(?:json)?\s*\n(.*)```", text, re.S)
    if code_block:
        yield code_block[1]
    first_bracket = re.search(r"[{\[]", text)
    if first_bracket:
        last_bracket = max(text.rfind("}"), text.rfind("]"))
        yield text[first_bracket.start() : last_bracket + 1]

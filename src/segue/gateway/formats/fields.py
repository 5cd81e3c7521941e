"""Reading the fields of JSON objects that a caller or a provider wrote."""

from collections.abc import Collection
from typing import Any

import msgspec

from segue.core.errors import InputError
from segue.core.json import Json


def require_string(value: object) -> str:
    """Return a value that must be a string, or raise a `TypeError`."""
    if not isinstance(value, str):
        raise TypeError(f"expected a string, got {type(value).__name__}")
    return value


def require_list(value: object) -> list[Any]:
    """Return a value that must be a list, or raise a `msgspec.ValidationError`. None counts as an empty list."""
    if type(value) is list:
        return value
    items: list[Any] | None = msgspec.convert(value, list[Any] | None)
    return items or []


def require_one_answer(count: object, field_name: str) -> None:
    """Refuse a request that asks for several answers."""
    if count not in (None, 1):
        raise InputError(f"{field_name} must be 1: Segue gives one answer to a request. Send several requests.")


def find_unknown_names(fields: Json, known_names: frozenset[str]) -> list[str]:
    """List the names of the fields that are not known. A field that is null, false or empty does not count."""
    if known_names.issuperset(fields.keys()):
        return []
    return [name for name, value in fields.items() if name not in known_names and value]


def drop_nulls(fields: Json) -> Json:
    """Return the fields that are not null. If none is null, the result is the same dict and not a copy."""
    if None not in fields.values():
        return fields
    return {name: value for name, value in fields.items() if value is not None}


def drop_fields(fields: Json, names: Collection[str]) -> Json:
    """Return a copy without the named fields."""
    return {name: value for name, value in fields.items() if name not in names}


def pop_fields(fields: Json, names: Collection[str]) -> Json:
    """Remove the named fields, and return those that were there."""
    return {name: fields.pop(name) for name in names if name in fields}

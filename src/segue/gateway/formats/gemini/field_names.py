"""Google's two spellings. It accepts the name of every field in camel case or in snake case."""

import re
from typing import Any

from segue.core.json import Json

_SNAKE_CASE_JOINT = re.compile("_([a-z])")


def normalize_fields(fields: Json) -> Json:
    """Return an object with its names in camel case, and without the fields that are null.

    If there is nothing to change, the result is the same dict and not a copy.
    """
    for name, value in fields.items():
        if value is None or "_" in name:
            return _copy_normalized(fields)
    return fields


def _copy_normalized(fields: Json) -> Json:
    return {_to_camel_case(name): value for name, value in fields.items() if value is not None}


def _to_camel_case(name: str) -> str:
    return _SNAKE_CASE_JOINT.sub(lambda match: match[1].upper(), name)


def to_list(value: Any) -> list[Json]:
    """Return the value of a repeated field as a list. Google accepts a single object in place of a list of one."""
    return [value] if isinstance(value, dict) else list(value)

"""Builds a tool call's arguments from the updates in which Vertex AI streams them.

Each update has a JSON path, and a value or a piece of a string: `{"jsonPath": "$.files[0]", "stringValue": "a.p"}`.
"""

import itertools
import re
from typing import Any

from segue.core.json import Json

_PATH_STEP = re.compile(r"""\[(\d+)\]|\[['"](.*?)['"]\]|\.([^.\[]+)""")
"""Matches one step of a path: `[0]`, `['name']` or `.name`."""


def apply_partial_argument(arguments: Json, update: Json) -> None:
    """Change `arguments` by one update. The objects and lists on its path are created where they are missing."""
    keys = _parse_path(update["jsonPath"])
    container: Any = arguments
    for key, next_key in itertools.pairwise(keys):
        _add_if_missing(container, key, [] if isinstance(next_key, int) else {})
        container = container[key]

    last_key = keys[-1]
    _add_if_missing(container, last_key, None)
    if "stringValue" in update:
        earlier_text = container[last_key] or ""
        container[last_key] = earlier_text + update["stringValue"]
    else:
        container[last_key] = update.get("numberValue", update.get("boolValue"))


def _parse_path(path: str) -> list[int | str]:
    """Split a JSON path into list indexes and object keys."""
    keys: list[int | str] = []
    for index, quoted_name, plain_name in _PATH_STEP.findall(path):
        if index:
            keys.append(int(index))
        else:
            keys.append(quoted_name or plain_name)
    return keys


def _add_if_missing(container: Any, key: int | str, value: object) -> None:
    """Add a value to an object that lacks the key, or to a list whose next index is the key."""
    if isinstance(container, dict):
        container.setdefault(key, value)
    elif key == len(container):
        container.append(value)

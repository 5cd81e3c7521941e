"""Presents the special tools of the Responses API, which Codex uses, as plain functions that every model can call.

A custom tool becomes a function that takes one string. A tool in a namespace gets one flat name.
"""

import hashlib
import re

from segue.core.json import Json

CUSTOM_TOOL_CALL = "custom_tool_call"
"""The type of an item that calls a custom tool."""

_LEGAL_NAME = "[a-zA-Z_][a-zA-Z0-9_-]{0,63}"
"""The tool names that every provider accepts."""
_ILLEGAL_CHARACTER = "[^a-zA-Z0-9_-]"
_DIGEST_LENGTH = 6
_KEPT_LENGTH = 55
"""How much of an illegal name is kept. With the prefix and the digest, that makes the 64 characters allowed."""


def flatten_name(namespace: str | None, name: str) -> str:
    """Join a namespace and a tool's name into one name that every provider accepts.

    The name of a tool that has no namespace is returned as it is.
    """
    if not namespace:
        return name
    joined = name if namespace == name else f"{namespace}__{name}"
    if re.fullmatch(_LEGAL_NAME, joined):
        return joined
    readable_end = re.sub(_ILLEGAL_CHARACTER, "_", joined)[-_KEPT_LENGTH:]
    digest = hashlib.blake2b(joined.encode()).hexdigest()[:_DIGEST_LENGTH]
    return f"t_{readable_end}_{digest}"


def read_call_name(item: Json) -> str:
    """Read the flat name of the tool that an item calls."""
    return flatten_name(item.get("namespace"), item.get("name") or "")


def read_call_native(item: Json) -> Json:
    """Read the fields of a call's item that only this format has. They are needed to write the item again."""
    native = {name: item[name] for name in ("id", "namespace", "caller") if item.get(name)}
    if item.get("namespace"):
        native["name"] = item["name"]
    if item["type"] == CUSTOM_TOOL_CALL:
        native["type"] = CUSTOM_TOOL_CALL
    return native

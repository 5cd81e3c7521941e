"""Codex's kinds of tool, as every model knows them: a custom tool takes one string, and namespaces are flat."""

import hashlib
import re

from segue.core.json import Json

CUSTOM = "custom_tool_call"


def flat_name(namespace: str | None, name: str) -> str:
    """A name for a namespace's tool that every provider takes."""
    joined = f"{namespace}__{name}" if namespace and namespace != name else name
    if not namespace or re.fullmatch("[a-zA-Z_][a-zA-Z0-9_-]{0,63}", joined):
        return joined
    digest = hashlib.blake2b(joined.encode()).hexdigest()[:6]
    return f"t_{re.sub('[^a-zA-Z0-9_-]', '_', joined)[-55:]}_{digest}"


def identified(item: Json) -> tuple[str, Json]:
    """The flat name of a call's item, and the fields that only this format has."""
    name = flat_name(item.get("namespace"), item.get("name") or "")
    native = {key: item[key] for key in ("id", "namespace", "caller") if item.get(key)}
    native |= {"name": item["name"]} if item.get("namespace") else {}
    return name, native | ({"type": CUSTOM} if item["type"] == CUSTOM else {})

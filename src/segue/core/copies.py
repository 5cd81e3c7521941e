"""Copies that share no dict with what they copy.

Messages and tools are frozen, but the dicts inside them are not. So whatever passes between a session's history and a
user's code is copied, and a change to the copy changes nothing that is stored or sent later.
"""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from segue.core.messages import Message, Part, ToolCall, ToolResult
from segue.core.tools import Tool


def copy_json(value: Any) -> Any:
    """Copy the dicts and lists in a value, at every depth. All else is shared.

    It does not recurse, because a model's arguments may be nested more deeply than Python's calls can be.
    """
    holder = [value]
    unfinished: list[Any] = [holder]
    copies: dict[int, Any] = {}  # By the id of the original, so that a value which holds itself is copied once.
    while unfinished:
        container = unfinished.pop()
        for key, item in container.items() if isinstance(container, dict) else enumerate(container):
            if isinstance(item, (dict, list)):
                if id(item) not in copies:
                    copies[id(item)] = dict(item) if isinstance(item, dict) else list(item)
                    unfinished.append(copies[id(item)])
                container[key] = copies[id(item)]
    return holder[0]


def copy_call(call: ToolCall) -> ToolCall:
    """Copy a tool call with its arguments."""
    return replace(call, arguments=copy_json(call.arguments), native=copy_json(call.native))


def copy_tool(tool: Tool) -> Tool:
    """Copy a tool with its schema."""
    return replace(tool, parameters=copy_json(tool.parameters))


def copy_messages(messages: Iterable[Message]) -> list[Message]:
    """Copy messages. One that holds no dict cannot be changed, so it stands for its own copy."""
    return [
        message.with_parts([_copy_part(part) for part in message.parts])
        if any(map(_holds_dict, message.parts))
        else message
        for message in messages
    ]


def _holds_dict(part: Part) -> bool:
    if isinstance(part, ToolResult):
        return not isinstance(part.content, str) and any(map(_holds_dict, part.content))
    return isinstance(part, ToolCall) or part.native is not None


def _copy_part(part: Part) -> Part:
    if not _holds_dict(part):
        return part
    if isinstance(part, ToolCall):
        return copy_call(part)
    if isinstance(part, ToolResult):
        return replace(part, content=tuple([replace(inner, native=copy_json(inner.native)) for inner in part.parts]))
    return replace(part, native=copy_json(part.native))

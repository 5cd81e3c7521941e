"""What the readers of requests share."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct

from segue.core.errors import InputError
from segue.core.json import Json
from segue.core.messages import Message, Origin, Part, Reasoning, Text
from segue.core.passthrough import Original, Passthrough
from segue.core.requests import Level
from segue.core.tools import Tool
from segue.gateway.formats.reasoning_envelope import restore

T = TypeVar("T")
V = TypeVar("V", Message, Tool)

MAX_DEPTH = 128
"""Levels of nesting in one message, tool or field."""
LEVELS: dict[str, Level] = {"none": "off", "minimal": "low", "low": "low", "medium": "medium", "high": "high"}
LEVELS |= {"xhigh": "max", "max": "max"}
UNREADABLE = Text("[Omitted: a part that this model cannot read.]")

_NESTING = (dict, list)
_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_items = msgspec.json.Decoder(list[Raw] | None).decode


class ParsedRequest(Struct, kw_only=True):
    """A caller's request in no format."""

    passed: Passthrough
    originals: list[Original] = []
    schema: Json | None = None
    messages: list[Message] = []
    tools: list[Tool] = []
    options: Json = {}
    stream: bool = False
    previous: str | None = None
    """The stored reply that it follows."""
    refers: bool = False
    """It may name stored replies in place of the model's turns."""
    store: bool = False
    """The reply is to be stored, so that another request can follow it."""
    unstored: int = 0
    """How many of the first messages hold for this request alone."""
    echo: Json = {}
    """What the format's writer needs to know of the request."""


class Source(Struct):
    """An `Original` that has yet to be given its value."""

    wire: Any
    unknown: tuple[str, ...] = ()
    beside: Json | None = None


def attach_source(value: V, source: Source, originals: list[Original]) -> V:
    originals.append(Original(value, source.wire, source.unknown, source.beside))
    return value


def items_of(array: Raw | None) -> list[bytes]:
    """The items of a JSON array, unread."""
    return list(map(bytes, (array and _items(array)) or ()))


def each(items: list[bytes], read: Callable[[Any, list[Original]], T], originals: list[Original]) -> list[T]:
    """What `read` makes of each JSON value."""
    return [read(loaded(data), originals) for data in items]


def loaded(data: bytes) -> Any:
    """A JSON value that is not nested too deeply."""
    value = msgspec.json.decode(data)
    level = [value] if len(data) > 2 * MAX_DEPTH and type(value) in _NESTING else []
    for _ in range(MAX_DEPTH + 1):
        if not level:
            return value
        level = [
            v for outer in level for v in (outer.values() if type(outer) is dict else outer) if type(v) in _NESTING
        ]
    raise RecursionError


def opened(data: bytes, *lazy: str) -> Json:
    """The fields of a body that are not null. The `lazy` ones are left as bytes."""
    return {
        name: value
        for name, raw in _fields(data).items()
        if (value := raw if name in lazy else loaded(bytes(raw))) is not None
    }


def text(value: object) -> str:
    """A value that must be a string."""
    if not isinstance(value, str):
        raise TypeError(f"expected a string, got {type(value).__name__}")
    return value


def take(body: Json, **names: str) -> Json:
    """Options out of a body, each from the field that is named for it."""
    return {option: body.pop(name) for option, name in names.items() if name in body}


def rest(wire: Json, *known: str) -> list[str]:
    """The names of the other fields that say something."""
    return [name for name, value in wire.items() if name not in known and value not in (None, False, "", [], {})]


def level_of(effort: object) -> Level | None:
    """The level for an effort as OpenAI, Anthropic or Google name it."""
    return LEVELS.get(text(effort).lower(), "medium") if effort else None


def level_for(budget: int) -> Level:
    """The level for a number of thinking tokens. Gemini takes -1 for as many as it likes."""
    if budget <= 0:
        return "medium" if budget else "off"
    return "low" if budget < 4096 else "medium" if budget < 12_000 else "high" if budget < 31_000 else "max"


def only_one(count: object, name: str) -> None:
    """Refuse a request for several answers."""
    if count not in (None, 1):
        raise InputError(f"{name} must be 1: Segue gives one answer to a request. Send several requests.")


def tool_from(originals: list[Original], source: Source, name: object, description: object, parameters: object) -> Tool:
    """A tool from fields of any type."""
    schema = msgspec.convert(parameters or {}, dict)
    return attach_source(Tool(text(name), text(description or ""), schema), source, originals)


def message_from(
    api: str, originals: list[Original], role: Any, parts: Sequence[Part], source: Source, carriers: Sequence[str] = ()
) -> Message:
    """A message of the caller's. What is signed in it, unless Segue packed it, is known only to be of this format."""
    if carriers:
        return attach_source(restore(carriers, parts, api), Source(None, source.unknown), originals)
    tied = any(type(part) is Reasoning or getattr(part, "native", None) for part in parts)
    return attach_source(Message(role, tuple(parts), Origin("", "", api=api) if tied else None), source, originals)


def system_from(originals: list[Original], texts: Iterable[str], source: Source) -> list[Message]:
    """The one system message for a format's own field, if that says anything."""
    joined = "\n\n".join(texts)
    return [attach_source(Message("system", (Text(joined),)), source, originals)] if joined.strip() else []

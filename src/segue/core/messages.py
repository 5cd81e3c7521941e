"""The message model: a role and an ordered tuple of parts.

`native` on a part holds wire fields that only the message's origin understands, such as a signature or an item id.
"""

import itertools
import mimetypes
import os
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct

from segue.core.errors import InputError
from segue.core.json import Json, dumps

Role = Literal["system", "user", "assistant", "tool"]


class Text(Struct, frozen=True, omit_defaults=True, tag="text"):
    """Words from the user or the model."""

    text: str
    native: Json | None = None


class Reasoning(Struct, frozen=True, omit_defaults=True, tag="reasoning"):
    """What the model thought. The text is empty where the provider only sends it encrypted."""

    text: str
    native: Json | None = None


class Media(Struct, frozen=True, omit_defaults=True):
    """Bytes, or a URL that the provider fetches. Segue never fetches one itself."""

    data: bytes = b""
    media_type: str = ""
    url: str = ""
    name: str = ""
    native: Json | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.data, bytes) or not (self.url or (self.data and self.media_type)):
            raise InputError(f"{type(self).__name__} needs `data` (bytes) with a `media_type`, or a `url`.")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.url or f'{len(self.data)} bytes of {self.media_type}'})"


class Image(Media, frozen=True, tag="image"):
    """A picture: `Image(data=png, media_type="image/png")` or `Image(url=...)`."""


class Audio(Media, frozen=True, tag="audio"):
    """A sound recording."""


class File(Media, frozen=True, tag="file"):
    """A document, such as a PDF."""


class ToolCall(Struct, frozen=True, omit_defaults=True, tag="tool_call"):
    """The model asks for a tool. `incomplete` holds arguments that were cut off or unreadable: never run those."""

    id: str
    name: str
    arguments: Json
    incomplete: str | None = None
    native: Json | None = None


class ToolResult(Struct, frozen=True, omit_defaults=True, tag="tool_result"):
    """The answer to one call: a string, or text and media parts."""

    call_id: str
    content: str | tuple[Text | Image | Audio | File, ...]
    is_error: bool = False

    def __post_init__(self) -> None:
        content: Any = self.content
        if isinstance(content, str):
            return
        items = content if isinstance(content, list | tuple) else [content]
        if items and (isinstance(content, tuple) or any(isinstance(item, Text | Media) for item in items)):
            content = tuple(item if isinstance(item, Text | Media) else Text(_written(item)) for item in items)
        else:
            content = _written(content)
        msgspec.structs.force_setattr(self, "content", content)

    @property
    def parts(self) -> tuple[Text | Image | Audio | File, ...]:
        """The content as parts."""
        return (Text(self.content),) if isinstance(self.content, str) else self.content

    @property
    def text(self) -> str:
        """The text of the content."""
        if isinstance(self.content, str):
            return self.content
        return "\n".join(part.text for part in self.content if isinstance(part, Text))


def _written(value: object) -> str:
    """Any value that a tool may return, as the text that the model reads."""
    if isinstance(value, str):
        return value
    return dumps(msgspec.to_builtins(value, enc_hook=lambda v: getattr(v, "model_dump", v.__str__)())).decode()


class Opaque(Struct, frozen=True, tag="opaque"):
    """A block that only its origin understands: a server-side tool, a compaction item, a new block type."""

    native: Json


Part = Text | Reasoning | Image | Audio | File | ToolCall | ToolResult | Opaque
_PARTS = frozenset(get_args(Part))


class Origin(Struct, frozen=True, omit_defaults=True):
    """Who wrote an assistant message. `account` is a label, never a key."""

    provider: str
    model: str
    account: str = ""
    api: str = ""
    prefix: str = ""
    """A digest of the conversation that the message's thinking is bound to, where the model binds it."""
    route: str = ""
    instance: str = ""
    time: float = 0.0
    """These three keep a conversation with the instance that holds its cache."""


class Message(Struct, frozen=True, omit_defaults=True):
    """One turn. `parts` may be given as a string, or as a list of strings and parts.

    A pinned message stays in view however small the window is.
    """

    role: Role
    parts: tuple[Part, ...]
    origin: Origin | None = None
    pinned: bool = False

    def __post_init__(self) -> None:
        given: Any = self.parts
        if self.role not in ("user", "assistant", "tool", "system"):
            if str(self.role) != "developer":
                raise InputError(f"Unknown role {self.role!r}. Use system, user, assistant or tool.")
            msgspec.structs.force_setattr(self, "role", "system")
        if type(given) is not tuple or not _PARTS.issuperset(map(type, given)):
            items = given if isinstance(given, list | tuple) else [given]
            msgspec.structs.force_setattr(self, "parts", tuple(map(_part, items)))

    @property
    def text(self) -> str:
        """All of the message's plain text."""
        return "".join([part.text for part in self.parts if type(part) is Text])

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        """The calls among its parts."""
        return tuple([part for part in self.parts if type(part) is ToolCall])

    @classmethod
    def of(cls, role: Role, *parts: "str | Part", pinned: bool = False) -> "Message":
        """A message of strings and parts: `Message.of("user", "What is this?", image)`."""
        return cls(role, tuple(map(_part, parts)), pinned=pinned)

    def with_parts(self, parts: "list[Part] | tuple[Part, ...]") -> "Message":
        """A copy with other parts."""
        return Message(self.role, tuple(parts), self.origin, self.pinned)


def _part(item: object) -> Part:
    if isinstance(item, str):
        return Text(item)
    if isinstance(item, Part):
        return item
    advice = "Give its `message`" if hasattr(item, "message") else "Give text, or a part such as segue.Image"
    raise InputError(f"A message cannot hold a {type(item).__name__}. {advice}.")


def leading_system_messages(messages: list[Message]) -> list[Message]:
    """The system messages that a conversation opens with."""
    return list(itertools.takewhile(lambda message: message.role == "system", messages))


def make_media(data: bytes, media_type: str, name: str = "", url: str = "") -> Image | Audio | File:
    """The kind of part that a media type calls for."""
    kinds: dict[str, type[Image | Audio | File]] = {"image": Image, "audio": Audio}
    return kinds.get(media_type.partition("/")[0], File)(data, media_type, url, name)


def attach(path: str | os.PathLike[str]) -> Image | Audio | File:
    """A file on disk as a message part. Its kind goes by its name; an unknown kind is taken for text."""
    file = Path(path)
    media_type = {".webp": "image/webp", ".ts": "text/plain"}.get(file.suffix.lower()) or mimetypes.guess_type(file)[0]
    data = file.read_bytes()
    if not data:
        raise InputError(f"{file} is empty.")
    return make_media(data, media_type or "text/plain", file.name)

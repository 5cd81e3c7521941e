"""The message model: a message is a role and an ordered tuple of parts.

The `native` field of a part holds wire fields that only the message's origin understands, such as a signature or the
id of an item.

Messages and parts are declared with `gc=False`. They hold only JSON, so they are never in a reference cycle, and the
garbage collector need not walk through a long history again and again.
"""

import mimetypes
import os
from pathlib import Path
from typing import Literal, get_args

import msgspec
from msgspec import Struct
from msgspec.structs import force_setattr

from segue.core.errors import InputError
from segue.core.json import Json, dumps

Role = Literal["system", "user", "assistant", "tool"]

_MEDIA_TYPES_BY_SUFFIX = {".webp": "image/webp", ".ts": "text/plain"}
"""What `mimetypes` lacks or gets wrong: it does not always know WebP, and does not take TypeScript for text."""


class Text(Struct, frozen=True, gc=False, omit_defaults=True, tag="text"):
    """Words from the user or the model."""

    text: str
    native: Json | None = None


class Reasoning(Struct, frozen=True, gc=False, omit_defaults=True, tag="reasoning"):
    """What the model thought. The text is empty where the provider sends it only in encrypted form."""

    text: str
    native: Json | None = None


class Media(Struct, frozen=True, gc=False, omit_defaults=True):
    """The content of a picture, a sound or a file: bytes, or a URL that the provider fetches.

    Segue never fetches a URL itself.

    Raises:
        InputError: There is neither `data` with a `media_type`, nor a `url`.
    """

    data: bytes = b""
    media_type: str = ""
    url: str = ""
    name: str = ""
    native: Json | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.data, bytes) or not (self.url or (self.data and self.media_type)):
            raise InputError(f"{type(self).__name__} needs `data` (bytes) with a `media_type`, or a `url`.")

    def __repr__(self) -> str:
        content = self.url or f"{len(self.data)} bytes of {self.media_type}"
        return f"{type(self).__name__}({content})"


class Image(Media, frozen=True, tag="image"):
    """A picture: `Image(data=png, media_type="image/png")` or `Image(url=...)`."""


class Audio(Media, frozen=True, tag="audio"):
    """A sound recording: `Audio(data=wav, media_type="audio/wav")`."""


class File(Media, frozen=True, tag="file"):
    """A document: `File(data=pdf, media_type="application/pdf", name="report.pdf")`."""


class ToolCall(Struct, frozen=True, gc=False, omit_defaults=True, tag="tool_call"):
    """The model's request to run a tool."""

    id: str
    name: str
    arguments: Json
    incomplete: str | None = None
    """The text of arguments that were cut off or could not be read. Never run a call that has this."""
    native: Json | None = None


class ToolResult(Struct, frozen=True, gc=False, omit_defaults=True, tag="tool_result"):
    """The answer to one tool call.

    `content` is a string, or text and media parts. Any other value is turned into JSON text.
    """

    call_id: str
    content: str | tuple[Text | Image | Audio | File, ...]
    is_error: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.content, str):
            force_setattr(self, "content", _to_result_content(self.content))

    @property
    def parts(self) -> tuple[Text | Image | Audio | File, ...]:
        """The content as parts."""
        if isinstance(self.content, str):
            return (Text(self.content),)
        return self.content

    @property
    def text(self) -> str:
        """The text of the content, without its media."""
        if isinstance(self.content, str):
            return self.content
        return "\n".join(part.text for part in self.content if isinstance(part, Text))


def _to_result_content(value: object) -> str | tuple[Text | Media, ...]:
    """Turn what a tool returned into parts if it is a tuple or holds any part, and otherwise into text."""
    items = value if isinstance(value, list | tuple) else [value]
    has_parts = any(isinstance(item, Text | Media) for item in items)
    if has_parts or (items and isinstance(value, tuple)):
        return tuple(item if isinstance(item, Text | Media) else Text(_to_result_text(item)) for item in items)
    return _to_result_text(value)


def _to_result_text(value: object) -> str:
    """Turn any value that a tool may return into the text that the model reads."""
    if isinstance(value, str):
        return value
    return dumps(msgspec.to_builtins(value, enc_hook=_simplify_object)).decode()


def _simplify_object(value: object) -> object:
    """Turn a Pydantic model into its fields, and any other object that is not JSON into its string."""
    if hasattr(value, "model_dump"):
        return value.model_dump()
    return str(value)


class Opaque(Struct, frozen=True, gc=False, tag="opaque"):
    """A block that only its origin understands: a server-side tool, a compaction item, or a new type of block."""

    native: Json


Part = Text | Reasoning | Image | Audio | File | ToolCall | ToolResult | Opaque
_PART_TYPES = frozenset(get_args(Part))


class Origin(Struct, frozen=True, gc=False, omit_defaults=True):
    """Who wrote an assistant message.

    `route`, `instance` and `time` keep a conversation with the instance that holds its prompt in a cache.
    """

    provider: str
    model: str
    account: str = ""
    """A label for the account. It is never a key."""
    api: str = ""
    prefix: str = ""
    """A digest of the conversation that the message's thinking is bound to, where the model binds it."""
    route: str = ""
    instance: str = ""
    time: float = 0.0


class Message(Struct, frozen=True, gc=False, omit_defaults=True):
    """One turn of a conversation.

    Args:
        role: `system`, `user`, `assistant` or `tool`. `developer` is taken for `system`.
        parts: The content. It may also be given as a string, or as a list of strings and parts.
        origin: Who wrote it, for a message from a model.
        pinned: Whether the model always sees the message, however small its window is.

    Raises:
        InputError: The role is unknown, or a part is neither text nor a part.

    Example:
        >>> Message("user", ["What is this?", segue.attach("photo.png")])
    """

    role: Role
    parts: tuple[Part, ...]
    origin: Origin | None = None
    pinned: bool = False

    def __post_init__(self) -> None:
        if self.role not in ("user", "assistant", "tool", "system"):
            if str(self.role) != "developer":
                raise InputError(f"Unknown role {self.role!r}. Use system, user, assistant or tool.")
            force_setattr(self, "role", "system")
        if type(self.parts) is not tuple:
            force_setattr(self, "parts", _to_parts(self.parts))
            return
        for part in self.parts:
            if type(part) not in _PART_TYPES:
                force_setattr(self, "parts", _to_parts(self.parts))
                return

    @property
    def text(self) -> str:
        """All of the message's plain text, without its reasoning."""
        return "".join([part.text for part in self.parts if type(part) is Text])

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        """The tool calls among the message's parts."""
        return tuple([part for part in self.parts if type(part) is ToolCall])

    @classmethod
    def of(cls, role: Role, *parts: "str | Part", pinned: bool = False) -> "Message":
        """Make a message of strings and parts.

        Args:
            role: `system`, `user`, `assistant` or `tool`.
            *parts: The content, in order.
            pinned: Whether the model always sees the message, however small its window is.

        Raises:
            InputError: The role is unknown, or a part is neither text nor a part.

        Example:
            >>> Message.of("user", "What is this?", image)
        """
        return cls(role, _to_parts(parts), pinned=pinned)

    def with_parts(self, parts: "list[Part] | tuple[Part, ...]") -> "Message":
        """Make a copy of the message that has other parts."""
        return Message(self.role, tuple(parts), self.origin, self.pinned)


def _to_parts(content: object) -> tuple[Part, ...]:
    """Turn a string, a part, or a list of those into a tuple of parts."""
    items = content if isinstance(content, list | tuple) else [content]
    return tuple(map(_to_part, items))


def _to_part(item: object) -> Part:
    if isinstance(item, str):
        return Text(item)
    if isinstance(item, Part):
        return item
    # A common mistake is to put a whole reply in a history.
    advice = "Give its `message`" if hasattr(item, "message") else "Give text, or a part such as segue.Image"
    raise InputError(f"A message cannot hold a {type(item).__name__}. {advice}.")


def leading_system_messages(messages: list[Message]) -> list[Message]:
    """Collect the system messages that a conversation opens with."""
    leading = []
    for message in messages:
        if message.role != "system":
            break
        leading.append(message)
    return leading


def make_media(data: bytes, media_type: str, name: str = "", url: str = "") -> Image | Audio | File:
    """Make the kind of part that a media type calls for."""
    main_type = media_type.partition("/")[0]
    if main_type == "image":
        return Image(data, media_type, url, name)
    if main_type == "audio":
        return Audio(data, media_type, url, name)
    return File(data, media_type, url, name)


def attach(path: str | os.PathLike[str]) -> Image | Audio | File:
    """Read a file on disk as a part of a message.

    Args:
        path: The file. Its suffix decides the kind of part. A file of an unknown kind is taken for text.

    Raises:
        InputError: The file is empty.
        OSError: The file cannot be read.

    Example:
        >>> client.chat(["Summarise this.", segue.attach("report.pdf")])
    """
    file = Path(path)
    media_type = _MEDIA_TYPES_BY_SUFFIX.get(file.suffix.lower()) or mimetypes.guess_type(file)[0]
    data = file.read_bytes()
    if not data:
        raise InputError(f"{file} is empty.")
    return make_media(data, media_type or "text/plain", file.name)

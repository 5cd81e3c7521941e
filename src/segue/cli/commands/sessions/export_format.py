"""The JSON file that `segue sessions export` writes and `segue sessions import` reads."""

import codecs

import msgspec
from msgspec import Struct

from segue.agent.repository import SessionSnapshot
from segue.core.errors import InputError
from segue.core.inputs import to_storable_messages
from segue.core.json import Json, dumps
from segue.core.messages import Message

_FORMAT_NAME = "segue-session"
_VERSION = 1


class SessionExport(Struct, frozen=True, kw_only=True, tag=_FORMAT_NAME, tag_field="format"):
    """A session as a file. Users keep these files, so the names of the fields must not change."""

    version: int
    id: str | None = None
    user: str | None = None
    fields: Json = {}
    """The session's state, exactly as the store holds it."""
    messages: list[Message]


def encode_export(snapshot: SessionSnapshot) -> bytes:
    """Encode a session as indented JSON."""
    head = snapshot.head
    export = SessionExport(version=_VERSION, id=head.id, user=head.user, fields=head.fields, messages=snapshot.messages)
    return msgspec.json.format(dumps(export)) + b"\n"


def decode_export(data: bytes) -> SessionExport:
    """Decode an exported session, or a JSON list of OpenAI-style messages.

    Raises:
        InputError: The JSON is neither of these, or is of a newer version. The message is the end of a sentence.
        msgspec.MsgspecError: The data is not JSON, or a field has a wrong type.
    """
    data = data.removeprefix(codecs.BOM_UTF8)
    document = msgspec.json.decode(data)
    if isinstance(document, list):
        messages = to_storable_messages(msgspec.convert(document, list[Json]))
        return SessionExport(version=_VERSION, messages=messages)
    if not isinstance(document, dict) or document.get("format") != _FORMAT_NAME:
        raise InputError("it is neither an exported session nor a list of messages")
    # The version is checked before the other fields, since a newer version may have different ones.
    version = document.get("version")
    if isinstance(version, int) and version > _VERSION:
        raise InputError(f"it has version {version}, and this Segue reads up to {_VERSION}. Upgrade Segue")
    return msgspec.json.decode(data, type=SessionExport)

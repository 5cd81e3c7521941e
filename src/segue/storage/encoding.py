"""Names, fields and messages as the bytes that stores hold."""

import hashlib
from typing import Any, TypeVar

import msgspec

from segue.core.errors import StoreError
from segue.core.json import Json, dumps
from segue.core.messages import Message

T = TypeVar("T")

_message = msgspec.json.Decoder(Message)
_value = msgspec.json.Decoder()


def encode_name(name: str) -> bytes:
    """Any text, without loss. A text column would refuse NUL and half a surrogate pair."""
    return name.encode("utf-8", "surrogatepass")


def decode_name(data: bytes) -> str:
    """The reverse of `encode_name`."""
    return data.decode("utf-8", "surrogatepass")


def digest(name: str) -> str:
    """A short key for any text. PostgreSQL cannot index a value of more than about 2,700 bytes."""
    return hashlib.blake2b(encode_name(name), digest_size=16).hexdigest()


def encode_fields(fields: Json) -> dict[bytes, bytes]:
    """Each field on its own, so that writing one leaves the others."""
    return {encode_name(name): dumps(value) for name, value in fields.items()}


def decode_fields(fields: dict[bytes, bytes]) -> Json:
    """The reverse of `encode_fields`."""
    return {decode_name(name): _decode(_value, value) for name, value in fields.items()}


def decode_message(data: bytes) -> Message:
    """A message that `dumps` encoded."""
    return _decode(_message, data)


def _decode(decoder: "msgspec.json.Decoder[T]", data: Any) -> T:
    try:
        return decoder.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise StoreError(f"A stored session is damaged ({error}). Restore it from a backup, or delete it.") from None

"""A session's messages and fields as the bytes that stores hold."""

import os
from typing import Any, TypeVar

import msgspec

from segue.core.errors import StoreError
from segue.core.json import Json, dumps
from segue.core.messages import Message
from segue.storage.connections.encoding import decode_name, encode_name

T = TypeVar("T")

EncodedFields = dict[bytes, bytes]
"""A session's fields, with each name and each value encoded separately."""

_EPOCH_BYTES = 8

_message_decoder = msgspec.json.Decoder(Message)
_value_decoder = msgspec.json.Decoder()


def encode_message(message: Message) -> bytes:
    """Encode a message as JSON, for a `Store` to keep.

    Half of a surrogate pair, which UTF-8 cannot hold, becomes U+FFFD. Nothing else is lost.

    Example:
        ```python
        message = segue.Message.of("user", "Hello")
        assert decode_message(encode_message(message)) == message
        ```
    """
    return dumps(message)


def decode_message(data: bytes) -> Message:
    """Decode the bytes that `encode_message` made.

    Raises:
        StoreError: The bytes are not an encoded message.
    """
    return _decode(_message_decoder, data)


def encode_fields(fields: Json) -> EncodedFields:
    """Encode each field separately, so that a store can write one and leave the others."""
    return {encode_name(name): dumps(value) for name, value in fields.items()}


def decode_fields(fields: EncodedFields) -> Json:
    """Decode what `encode_fields` made."""
    return {decode_name(name): decode_field_value(value) for name, value in fields.items()}


def decode_field_value(data: bytes) -> Any:
    """Decode one of the values that `encode_fields` made."""
    return _decode(_value_decoder, data)


def generate_epoch() -> str:
    """Make a random value for `Head.epoch`."""
    return os.urandom(_EPOCH_BYTES).hex()


def _decode(decoder: "msgspec.json.Decoder[T]", data: bytes) -> T:
    try:
        return decoder.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise StoreError(f"A stored session is damaged ({error}). Restore it from a backup, or delete it.") from None

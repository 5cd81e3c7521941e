"""Decoding a large JSON body in short steps.

The decoder holds Python's global lock until it returns. One call on a body of 64 MB would stop the event loop for more
than a tenth of a second, even from another thread. So a large value is first split into its members, which is about
ten times faster than decoding it, and the members are decoded one by one.
"""

from typing import Any

import msgspec
from msgspec import Raw

from segue.core.json import Json

STEP_SIZE = 1 << 20
"""The number of bytes that one call may work on. That takes a few milliseconds."""

_MAX_SPLIT_DEPTH = 12
"""Each level scans its bytes again, so a value that lies deeper than this is decoded in one call."""
_MAX_SPLIT_MEMBERS = 2_000_000
"""A split takes memory for each member, so a body that may have more than this is decoded in one call."""
_LONGEST_CHARACTER = len(r"\ud83d\ude42")
"""The most bytes that one character takes in a JSON string."""

_decode_object = msgspec.json.Decoder(dict[str, Any]).decode
_split_object = msgspec.json.Decoder(dict[str, Raw]).decode
_split_array = msgspec.json.Decoder(list[Raw]).decode


def count_bytes(data: bytes, byte: bytes) -> int:
    """Count how often one byte occurs, in short steps."""
    return sum(data.count(byte, start, start + STEP_SIZE) for start in range(0, len(data), STEP_SIZE))


def decode_object(data: bytes) -> Json:
    """Decode a JSON object of any size, or raise a `msgspec.DecodeError`."""
    if len(data) <= STEP_SIZE or count_bytes(data, b",") > _MAX_SPLIT_MEMBERS:
        return _decode_object(data)
    return {name: _decode_value(member, 1) for name, member in _split_object(data).items()}


def _decode_value(value: Raw, depth: int) -> Any:
    if len(value) <= STEP_SIZE or depth > _MAX_SPLIT_DEPTH:
        return msgspec.json.decode(value)
    data = memoryview(value)
    first_character = chr(data[0])
    if first_character == "{":
        return {name: _decode_value(member, depth + 1) for name, member in _split_object(value).items()}
    if first_character == "[":
        return [_decode_value(member, depth + 1) for member in _split_array(value)]
    if first_character == '"':
        return _decode_string(data[1:-1])
    return msgspec.json.decode(value)


def _decode_string(content: memoryview) -> str:
    """Decode what stands between the quotes of a long string."""
    texts = []
    while content:
        text, size = _decode_string_start(content)
        texts.append(text)
        content = content[size:]
    return "".join(texts)


def _decode_string_start(content: memoryview) -> tuple[str, int]:
    """Decode about one step of a string. Return the text, and the number of bytes that it took."""
    size = STEP_SIZE
    while True:
        try:
            return msgspec.json.decode(b'"%b"' % bytes(content[:size])), size
        except (msgspec.DecodeError, UnicodeError):
            # The cut may be inside an escape or a UTF-8 sequence. If no nearby cut works, the string is invalid.
            size += 1
            if size > STEP_SIZE + _LONGEST_CHARACTER:
                raise

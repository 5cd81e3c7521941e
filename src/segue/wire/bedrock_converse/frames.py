"""The framer for AWS's binary event stream.

Each event is one frame. All numbers in it are big-endian, and both checksums are CRC-32.

    frame size (4 bytes) | headers size (4) | checksum of those two (4) | headers | payload | checksum of all that (4)

Each header is:

    name size (1 byte) | name | value type (1) | value size (2, only for strings and byte arrays) | value
"""

import struct
import zlib

from segue.core.json import dumps
from segue.wire.errors import STATUS_OK, classify_error
from segue.wire.sse import MAX_EVENT, MAX_EVENT_MB, ResponseTooLargeError

_PRELUDE = struct.Struct(">III")
"""The start of a frame: its size, the size of its headers, and a checksum of those two."""
_PRELUDE_SIZE = _PRELUDE.size
_CHECKSUM_SIZE = 4
_EMPTY_FRAME_SIZE = _PRELUDE_SIZE + _CHECKSUM_SIZE
_VALUE_LENGTH_SIZE = 2
"""The bytes in which a string or a byte array states its own size."""
_FIXED_VALUE_SIZES = {
    0: 0,  # true
    1: 0,  # false
    2: 1,  # byte
    3: 2,  # short
    4: 4,  # integer
    5: 8,  # long
    8: 8,  # timestamp
    9: 16,  # UUID
}
"""The bytes in a header's value, for each other type of value."""


class AwsEventFramer:
    """The `Framer` for AWS's event stream. It returns each event as a JSON object with one key: its type or `error`."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        """Take the next bytes of the body, and return the events that are now complete."""
        buffer = self._buffer
        buffer += data
        events = []
        while len(buffer) >= _PRELUDE_SIZE:
            frame_size, headers_size, checksum = _PRELUDE.unpack_from(buffer)
            actual_checksum = zlib.crc32(buffer[: _PRELUDE_SIZE - _CHECKSUM_SIZE])
            if checksum != actual_checksum or frame_size < headers_size + _EMPTY_FRAME_SIZE:
                raise ValueError("a frame of the event stream has a damaged start")
            if frame_size > MAX_EVENT:
                raise ResponseTooLargeError(f"An event of the stream is larger than {MAX_EVENT_MB} MB")
            if len(buffer) < frame_size:
                break
            frame = bytes(buffer[:frame_size])
            del buffer[:frame_size]
            events.append(_convert_frame(frame, headers_size))
        return events


def _convert_frame(frame: bytes, headers_size: int) -> bytes:
    """Check a complete frame, and convert it to a JSON object."""
    content = frame[:-_CHECKSUM_SIZE]
    if zlib.crc32(content) != int.from_bytes(frame[-_CHECKSUM_SIZE:]):
        raise ValueError("a frame of the event stream fails its checksum")
    headers_end = _PRELUDE_SIZE + headers_size
    headers = _parse_headers(content[_PRELUDE_SIZE:headers_end])
    payload = content[headers_end:]
    if ":event-type" in headers:
        return b"{%s:%s}" % (dumps(headers[":event-type"]), payload or b"{}")

    code = headers.get(":exception-type") or headers.get(":error-code")
    message = headers.get(":error-message") or classify_error(STATUS_OK, payload).message
    return dumps({"error": {"code": code, "message": message}})


def _parse_headers(data: bytes) -> dict[str, str]:
    """Parse the headers of a frame. Only those that hold a string or a byte array are returned."""
    headers = {}
    position = 0
    while position < len(data):
        name_start = position + 1
        name_end = name_start + data[position]
        name = data[name_start:name_end].decode()
        value_type = data[name_end]
        position = name_end + 1
        if value_type in _FIXED_VALUE_SIZES:
            position += _FIXED_VALUE_SIZES[value_type]
        else:
            value_start = position + _VALUE_LENGTH_SIZE
            value_end = value_start + int.from_bytes(data[position:value_start])
            headers[name] = data[value_start:value_end].decode("utf-8", "replace")
            position = value_end
    return headers

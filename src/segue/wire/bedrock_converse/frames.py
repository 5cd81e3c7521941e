"""AWS's binary event stream."""

import struct
import zlib

from segue.core.json import dumps
from segue.wire.errors import classify_error
from segue.wire.sse import MAX_EVENT, ResponseTooLargeError

_PRELUDE = struct.Struct(">III")
"""The length of the frame, the length of its headers, and a checksum of those two."""
_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
"""The bytes in a header's value, by its type. Strings and byte arrays state their own."""


class Frames:
    """Cuts bytes into events, each a JSON object whose one key is the event's type, or `error`."""

    def __init__(self) -> None:
        self._held = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        held, events = self._held, []
        held += data
        while len(held) >= _PRELUDE.size:
            size, head, checksum = _PRELUDE.unpack_from(held)
            if checksum != zlib.crc32(held[:8]) or size < head + 16:
                raise ValueError("a frame of the event stream has a damaged start")
            if size > MAX_EVENT:
                raise ResponseTooLargeError(f"An event of the stream is larger than {MAX_EVENT >> 20} MB")
            if len(held) < size:
                break
            frame = bytes(held[:size])
            del held[:size]
            if zlib.crc32(frame[:-4]) != int.from_bytes(frame[-4:]):
                raise ValueError("a frame of the event stream fails its checksum")
            events.append(_event(_headers(frame[12 : 12 + head]), frame[12 + head : -4]))
        return events


def _headers(data: bytes) -> dict[str, str]:
    headers, at = {}, 0
    while at < len(data):
        end = at + 1 + data[at]
        name, kind = data[at + 1 : end].decode(), data[end]
        if kind in _SIZES:
            at = end + 1 + _SIZES[kind]
        else:
            at = end + 3 + int.from_bytes(data[end + 1 : end + 3])
            headers[name] = data[end + 3 : at].decode(errors="replace")
    return headers


def _event(headers: dict[str, str], payload: bytes) -> bytes:
    if ":event-type" in headers:
        return b"{%s:%s}" % (dumps(headers[":event-type"]), payload or b"{}")
    message = headers.get(":error-message") or classify_error(200, payload).message
    return dumps({"error": {"code": headers.get(":exception-type") or headers.get(":error-code"), "message": message}})

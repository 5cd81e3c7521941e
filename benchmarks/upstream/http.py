"""A request as a script sees it, and the steps from which a script builds its response."""

import enum
from collections.abc import Callable, Sequence
from typing import NamedTuple

from benchmarks.upstream.replies import Reply

STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
STREAM_END = b"0\r\n\r\n"


class Request(NamedTuple):
    """A call to a model."""

    api: str
    """The name of its format, or `embeddings`."""
    key: str
    body: bytes
    is_streamed: bool


class Fault(enum.Enum):
    """A way for a response to break off."""

    HANG = enum.auto()
    """Send nothing more, and wait until the client leaves."""
    RESET = enum.auto()
    CLOSE = enum.auto()


Step = bytes | float | Fault
"""Bytes to send, seconds to wait, or a fault."""

Handler = Callable[[Request], Sequence[Step]]
"""A function that gives the steps of the response to a request."""


def build_response(body: bytes, status: int = 200, headers: str = "") -> bytes:
    """Build a whole response with a JSON body. Each line of `headers` must end with CRLF."""
    head = f"HTTP/1.1 {status} X\r\ncontent-type: application/json\r\n{headers}content-length: {len(body)}\r\n\r\n"
    return head.encode() + body


def frame_chunk(data: bytes) -> bytes:
    """Frame data for HTTP's chunked encoding. An empty chunk would end the stream, so no data gives no bytes."""
    if not data:
        return b""
    return b"%x\r\n%s\r\n" % (len(data), data)


def build_stream(reply: Reply, gap: float = 0) -> list[Step]:
    """Build a stream with `gap` seconds before each chunk. With no gap, the whole stream is one write."""
    if not gap:
        events = reply.opening + b"".join(reply.chunks) + reply.closing
        return [STREAM_HEAD + frame_chunk(events) + STREAM_END]
    steps: list[Step] = [STREAM_HEAD + frame_chunk(reply.opening)]
    for chunk in reply.chunks:
        steps += [gap, frame_chunk(chunk)]
    steps.append(frame_chunk(reply.closing) + STREAM_END)
    return steps


def build_steps(reply: Reply, is_streamed: bool, gap: float = 0) -> list[Step]:
    """Build the response that carries a reply, streamed or whole."""
    if is_streamed:
        return build_stream(reply, gap)
    return [build_response(reply.body)]

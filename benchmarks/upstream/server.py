"""The program of the upstream's process: a minimal HTTP server that plays the steps that a script gives it.

The first line of its input names the script, and is answered with the ports. Each further line is answered with the
statistics. The program ends when its input does.
"""

import asyncio
import json
import pkgutil
import re
import socket
import struct
import sys
from collections import Counter
from collections.abc import Iterator
from http import HTTPStatus
from typing import NamedTuple, cast

from benchmarks.upstream.http import Fault, Handler, Request, Step, build_response

_BACKLOG = 2048
_END_OF_HEAD = b"\r\n\r\n"
_CONTENT_LENGTH = re.compile(rb"\ncontent-length: (\d+)", re.IGNORECASE)
_KEY_HEADER = re.compile(rb"\n(?:authorization: bearer|x-api-key:|x-goog-api-key:) (\S+)", re.IGNORECASE)
_STREAM_FIELD = re.compile(rb'"stream": ?true')
_API_BY_END_OF_PATH = {
    "completions": "openai-chat",
    "responses": "openai-responses",
    "messages": "anthropic-messages",
    "embeddings": "embeddings",
}
_NO_LINGER = struct.pack("ii", 1, 0)
"""With this value of SO_LINGER, closing a socket sends a TCP reset."""


class Statistics(NamedTuple):
    """What the upstream has seen so far."""

    requests: int
    refused_requests: list[str]
    """Requests that were not calls to a model, such as a peer's attempt to download something."""
    open_responses: int
    """Responses that are unfinished, and whose client has not left."""
    peak_by_key: dict[str, int]
    """The most requests that were open at one time, for each API key."""


class _RequestCounter:
    """Counts the requests of all connections."""

    def __init__(self) -> None:
        self.refused_requests: list[str] = []
        self._requests = 0
        self._open_by_key: Counter[str] = Counter()
        self._peak_by_key: Counter[str] = Counter()

    def count_start(self, key: str) -> None:
        self._requests += 1
        self._open_by_key[key] += 1
        self._peak_by_key[key] = max(self._peak_by_key[key], self._open_by_key[key])

    def count_end(self, key: str) -> None:
        self._open_by_key[key] -= 1

    def summarise(self) -> Statistics:
        return Statistics(self._requests, self.refused_requests, self._open_by_key.total(), self._peak_by_key)


class _Connection(asyncio.Protocol):
    """One client's connection, which carries one request at a time."""

    def __init__(self, handler: Handler, counter: _RequestCounter) -> None:
        self._handler = handler
        self._counter = counter
        self._loop = asyncio.get_running_loop()
        self._buffer = bytearray()
        self._open_request_key: str | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, _: Exception | None) -> None:
        self._end_request()

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        head_length = self._buffer.find(_END_OF_HEAD)
        if head_length < 0:
            return
        head = bytes(self._buffer[:head_length])
        body_start = head_length + len(_END_OF_HEAD)
        length_header = _CONTENT_LENGTH.search(head)
        body_length = int(length_header[1]) if length_header else 0
        if len(self._buffer) < body_start + body_length:
            return
        body = bytes(self._buffer[body_start:])
        self._buffer.clear()
        self._respond(head, body)

    def _respond(self, head: bytes, body: bytes) -> None:
        method, path, _ = head.decode().split(" ", 2)
        if method != "POST":
            self._counter.refused_requests.append(f"{method} {path}")
            self._transport.write(build_response(b"{}", HTTPStatus.FORBIDDEN))
            return
        request = _parse_request(path, head, body)
        self._open_request_key = request.key
        self._counter.count_start(request.key)
        self._play(iter(self._handler(request)), self._loop.time())

    def _play(self, steps: Iterator[Step], due_time: float) -> None:
        """Play steps up to the next wait. A wait counts from `due_time`, so that late timers do not add up."""
        for step in steps:
            if self._transport.is_closing() or step is Fault.HANG:
                return
            if isinstance(step, bytes):
                self._transport.write(step)
            elif step is Fault.RESET:
                self._transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGER)
                self._transport.abort()
            elif step is Fault.CLOSE:
                self._transport.close()
            elif step > 0:
                self._loop.call_at(due_time + step, self._play, steps, due_time + step)
                return
        self._end_request()

    def _end_request(self) -> None:
        if self._open_request_key is not None:
            self._counter.count_end(self._open_request_key)
            self._open_request_key = None


def _parse_request(path: str, head: bytes, body: bytes) -> Request:
    end_of_path = path.partition("?")[0].rpartition("/")[2]
    api = _API_BY_END_OF_PATH.get(end_of_path, "gemini")  # Gemini's paths end with the model's name and a verb.
    key_header = _KEY_HEADER.search(head)
    key = key_header[1].decode() if key_header else ""
    is_streamed = "alt=sse" in path or _STREAM_FIELD.search(body) is not None
    return Request(api, key, body, is_streamed)


async def _serve() -> None:
    script, port_count, arguments = json.loads(sys.stdin.readline())
    handler = pkgutil.resolve_name(script)(**arguments)
    counter = _RequestCounter()
    loop = asyncio.get_running_loop()
    servers = [
        await loop.create_server(lambda: _Connection(handler, counter), "127.0.0.1", 0, backlog=_BACKLOG)
        for _ in range(port_count)
    ]
    ports = [server.sockets[0].getsockname()[1] for server in servers]
    print(json.dumps(ports), flush=True)
    while await asyncio.to_thread(sys.stdin.readline):
        print(json.dumps(counter.summarise()), flush=True)


if __name__ == "__main__":
    asyncio.run(_serve())

"""A provider in a process of its own, which speaks all four formats and costs far less than any client.

A script is a function that takes JSON arguments and gives an `Answer`: a function from a request to the steps of its
response. `steady` is the plain one, and a benchmark may bring its own.
"""

import asyncio
import enum
import json
import pkgutil
import re
import socket
import struct
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self, cast

from benchmarks.replies import FORMATS, Reply, format_of
from benchmarks.runner import ROOT


class Fault(enum.Enum):
    HANG = enum.auto()
    """Wait until the client leaves."""
    RESET = enum.auto()
    CLOSE = enum.auto()


class Request(NamedTuple):
    format: str
    key: str
    body: bytes
    streamed: bool


Step = bytes | float | Fault
"""Bytes to send, seconds to wait, or a fault."""
Answer = Callable[[Request], Sequence[Step]]

STREAM = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
END = b"0\r\n\r\n"
_LENGTH = re.compile(rb"\ncontent-length: (\d+)", re.I)
_KEY = re.compile(rb"\n(?:authorization: bearer|x-api-key:|x-goog-api-key:) (\S+)", re.I)
_STREAMED = re.compile(rb'"stream": ?true')


def whole(body: bytes, status: int = 200, headers: str = "") -> bytes:
    """A JSON response. Each line of `headers` ends with CRLF."""
    head = f"HTTP/1.1 {status} X\r\ncontent-type: application/json\r\n{headers}content-length: {len(body)}\r\n\r\n"
    return head.encode() + body


def framed(data: bytes) -> bytes:
    """A chunk of HTTP."""
    return b"%x\r\n%s\r\n" % (len(data), data) if data else b""


def streamed(reply: Reply, gap: float) -> list[Step]:
    """A stream with `gap` seconds before each chunk; with no gap, in one write."""
    if not gap:
        return [STREAM + framed(reply.opening + b"".join(reply.chunks) + reply.closing) + END]
    paced: list[Step] = [step for chunk in reply.chunks for step in (gap, framed(chunk))]
    return [STREAM + framed(reply.opening), *paced, framed(reply.closing) + END]


def steady(pieces: list[str], delay: float = 0, gap: float = 0, needs: dict[str, int] | None = None) -> Answer:
    """Always the same text. A request is refused unless it holds each string of `needs` at least so often."""
    ready: dict[tuple[str, bool], list[Step]] = {}
    for name, make in FORMATS.items():
        ready[name, False], ready[name, True] = (
            [delay, whole(make(pieces).whole)],
            [delay, *streamed(make(pieces), gap)],
        )

    def answer(request: Request) -> Sequence[Step]:
        if needs and any(request.body.count(text.encode()) < count for text, count in needs.items()):
            return [whole(b'{"error": {"message": "Part of the request is missing."}}', 400)]
        return ready[request.format, request.streamed]

    return answer


class _Tally:
    def __init__(self) -> None:
        self.requests = 0
        self.strays: list[str] = []
        self.busy: Counter[str] = Counter()
        self.most_busy: Counter[str] = Counter()


class _Connection(asyncio.Protocol):
    def __init__(self, answer: Answer, tally: _Tally) -> None:
        self._answer, self._tally, self._loop = answer, tally, asyncio.get_running_loop()
        self._buffer = bytearray()
        self._key: str | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, _: Exception | None) -> None:
        self._done()

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        if (start := self._buffer.find(b"\r\n\r\n") + 4) < 4:
            return
        head = bytes(self._buffer[:start])
        if len(self._buffer) < start + int(length[1] if (length := _LENGTH.search(head)) else 0):
            return
        body, tally = bytes(self._buffer[start:]), self._tally
        self._buffer.clear()
        method, path, _ = head.decode().split(" ", 2)
        if method != "POST":
            tally.strays.append(f"{method} {path}")
            self._transport.write(whole(b"{}", 403))
            return
        self._key = key = found[1].decode() if (found := _KEY.search(head)) else ""
        tally.requests += 1
        tally.busy[key] += 1
        tally.most_busy[key] = max(tally.most_busy[key], tally.busy[key])
        request = Request(format_of(path), key, body, "alt=sse" in path or bool(_STREAMED.search(body)))
        self._play(iter(self._answer(request)), self._loop.time())

    def _play(self, steps: Iterator[Step], due: float) -> None:
        for step in steps:
            if self._transport.is_closing() or step is Fault.HANG:
                return
            if isinstance(step, bytes):
                self._transport.write(step)
            elif step is Fault.RESET:
                linger = struct.pack("ii", 1, 0)
                self._transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
                self._transport.abort()
            elif step is Fault.CLOSE:
                self._transport.close()
            elif step:
                self._loop.call_at(due + step, self._play, steps, due + step)
                return
        self._done()

    def _done(self) -> None:
        if self._key is not None:
            self._tally.busy[self._key] -= 1
            self._key = None


class Stats(NamedTuple):
    requests: int
    strays: list[str]
    """Requests that were no call to a model, such as a peer's attempt to download something."""
    busy: int
    """Responses that are unfinished and whose client has not left."""
    most_busy: dict[str, int]
    """The most requests at a time, by key."""
    cpu: float


class Upstream:
    """The process, running the script `module:function`. `urls` has an address for each of `ports`."""

    def __init__(self, script: str = "benchmarks.upstream:steady", ports: int = 1, **arguments: Any) -> None:
        command, pipe = [sys.executable, "-c", "import benchmarks.upstream as u; u.serve()"], subprocess.PIPE
        self._process = subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe)
        self.urls = [f"http://127.0.0.1:{port}" for port in self._ask([script, ports, arguments])]
        self.url = self.urls[0]

    def stats(self) -> Stats:
        return Stats(*self._ask(None))

    def _ask(self, question: object) -> Any:
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(json.dumps(question).encode() + b"\n")
        self._process.stdin.flush()
        return json.loads(self._process.stdout.readline())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()


def serve() -> None:
    """The first line of the input names the script, each further one asks for the stats, and its end is ours."""

    async def run() -> None:
        script, ports, arguments = json.loads(sys.stdin.readline())
        answer, tally, loop = pkgutil.resolve_name(script)(**arguments), _Tally(), asyncio.get_running_loop()
        servers = [
            await loop.create_server(lambda: _Connection(answer, tally), "127.0.0.1", 0, backlog=2048)
            for _ in range(ports)
        ]
        print(json.dumps([server.sockets[0].getsockname()[1] for server in servers]), flush=True)
        while await asyncio.to_thread(sys.stdin.readline):
            stats = Stats(tally.requests, tally.strays, tally.busy.total(), tally.most_busy, time.process_time())
            print(json.dumps(stats), flush=True)

    asyncio.run(run())

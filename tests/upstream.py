"""A provider on a real socket that answers as a test scripts it, faults included."""

import asyncio
import contextlib
import json
import socket
import struct
import threading
from dataclasses import dataclass, field

HANG, RESET = object(), object()
"""Steps of a response: wait until the client leaves; or drop the connection."""
KEY = "sk-canary-0123456789"


@dataclass
class Response:
    """`steps` are bytes to send, seconds to sleep, HANG or RESET. `delay` is a step before the headers."""

    steps: object
    status: int = 200
    headers: dict = field(default_factory=lambda: {"content-type": "application/json"})
    delay: object = 0


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    raw: bytes
    time: float
    connection: int

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def key(self):
        given = self.headers.get("authorization") or self.headers.get("x-api-key") or self.headers.get("x-goog-api-key")
        return (given or "").removeprefix("Bearer ")

    @property
    def streamed(self):
        return "alt=sse" in self.path or bool(self.body.get("stream"))


def whole(body, status=200, delay=0, **headers):
    headers = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    return Response([json.dumps(body).encode()], status, {"content-type": "application/json"} | headers, delay)


def fail(status, message="It failed", code=None, **headers):
    return whole({"error": {"message": message, "code": code}}, status, **headers)


def sse(*steps):
    """A stream. A dict or a string is one event's data."""
    text = [json.dumps(step, ensure_ascii=False) if isinstance(step, dict) else step for step in steps]
    return Response(
        [f"data: {step}\n\n".encode() if isinstance(step, str) else step for step in text],
        headers={"content-type": "text/event-stream"},
    )


def delta(content=None, finish=None, **fields):
    """A chunk of Chat Completions."""
    return {"choices": [{"index": 0, "delta": {"content": content, **fields}, "finish_reason": finish}]}


STOP = delta(finish="stop")


def call(name, arguments, id="call_1", index=0):
    arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def says(text="ok", *calls, finish="stop", usage=(10, 5), delay=0):
    """A Chat Completions answer, streamed or whole as it is asked for."""
    counts = {"usage": {"prompt_tokens": usage[0], "completion_tokens": usage[1]}} if usage else {}

    def answer(seen):
        message = {"content": text, "tool_calls": list(calls) or None}
        if seen.streamed:
            response = sse(delta(**message), delta(finish=finish) | counts, "[DONE]")
            response.delay = delay
            return response
        return whole({"choices": [{"message": message, "finish_reason": finish}]} | counts, delay=delay)

    return answer


class Upstream:
    """`with` runs it on a thread of its own; `async with` runs it on the present loop.

    Each request takes the next of `script`, and the last one stays. An entry may be a function of the request.
    """

    def __init__(self, *script, tls=None):
        self.script = list(script) or [says()]
        self.seen = []
        self.open = self.connections = self.busy = self.most_busy = 0
        self.left = threading.Event()
        """A client has closed its connection in the middle of a response."""
        self._tls = tls
        self._handlers = set()

    def will(self, *script):
        self.script = list(script)

    def config(self, **settings):
        price = {"input": 1, "output": 2, "cache_read": 0.1}
        apis = {
            "chat": "openai-chat",
            "responses": "openai-responses",
            "claude": "anthropic-messages",
            "gemini": "gemini",
        }
        providers = {
            name: {"api": api, "base_url": self.url, "api_key": KEY, "any_model": True, "defaults": {"price": price}}
            for name, api in apis.items()
        }
        for name, fields in settings.pop("providers", {}).items():
            providers[name] = providers.get(name, {"base_url": self.url, "api_key": KEY}) | fields
        return {"providers": providers, **settings}

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._connection, "127.0.0.1", 0, ssl=self._tls, backlog=2048)
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"http{'s' if self._tls else ''}://127.0.0.1:{self.port}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for handler in self._handlers:
            handler.cancel()
        await asyncio.gather(*self._handlers, return_exceptions=True)

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return asyncio.run_coroutine_threadsafe(self.__aenter__(), self._loop).result()

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self.__aexit__(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _connection(self, reader, writer):
        self._handlers.add(asyncio.current_task())
        self.open += 1
        self.connections = number = self.connections + 1
        try:
            with contextlib.suppress(asyncio.IncompleteReadError, asyncio.CancelledError, OSError):
                while True:
                    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                    headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
                    raw = await reader.readexactly(int(headers.get("content-length", 0)))
                    seen = Seen(*first.split()[:2], headers, raw, asyncio.get_running_loop().time(), number)
                    self.seen.append(seen)
                    response = self.script.pop(0) if len(self.script) > 1 else self.script[0]
                    while callable(response):
                        response = response(seen)
                    await self._respond(response, reader, writer)
        finally:
            self.open -= 1
            self._handlers.discard(asyncio.current_task())
            writer.close()

    async def _respond(self, response, reader, writer):
        self.busy += 1
        self.most_busy = max(self.most_busy, self.busy)
        try:
            await self._step(response.delay, reader, writer)
            head = "".join(f"{name}: {value}\r\n" for name, value in response.headers.items())
            writer.write(f"HTTP/1.1 {response.status} X\r\n{head}transfer-encoding: chunked\r\n\r\n".encode())
            for step in response.steps:
                await self._step(step, reader, writer)
            writer.write(b"0\r\n\r\n")
        except ConnectionError:
            self.left.set()
            raise
        finally:
            self.busy -= 1

    async def _step(self, step, reader, writer):
        if step is RESET:
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            writer.transport.abort()
            raise asyncio.CancelledError
        if isinstance(step, bytes):
            if step:
                writer.write(b"%x\r\n%s\r\n" % (len(step), step))
                await writer.drain()
                await asyncio.sleep(0)
        elif step:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(None if step is HANG else step):
                    await reader.read(1)
                raise ConnectionResetError

"""One request and its response, over ASGI."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping, MutableMapping, Sequence
from typing import Any
from urllib.parse import parse_qsl

from segue.core.json import dumps
from segue.gateway.errors import HttpError

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Scope]]
Send = Callable[[Scope], Awaitable[None]]
Headers = Sequence[tuple[bytes, bytes]]

_UPLOAD_PAUSE = 60
"""Seconds for which a caller may stop in the middle of its body."""


class Left(Exception):
    """The caller has gone."""


class Exchange:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope, self._receive, self.send = scope, receive, send
        self.headers: Mapping[bytes, bytes] = dict(scope["headers"])
        self.started = False
        """The status has been sent."""
        self.size = 0
        """How many bytes of the body have come."""
        self._task: asyncio.Task[Any] | None = None
        self._left = False

    def header(self, name: bytes) -> str:
        return self.headers.get(name, b"").decode(errors="replace")

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.scope["query_string"].decode(errors="replace")))

    async def body(self, most: int, hold: Callable[[int], None]) -> bytes:
        """The whole body, of at most so many bytes. `hold` is told the size of each piece, and may refuse it."""
        if self.headers.get(b"content-encoding", b"identity") != b"identity":
            raise HttpError(415, "input", "The gateway takes no compressed bodies. Turn request compression off.")
        pieces: list[bytes] = []
        announced = int(self.headers.get(b"content-length", 0))
        while max(self.size, announced) <= most:
            message = await self._more()
            if message["type"] == "http.disconnect":
                raise Left
            pieces.append(message.get("body", b""))
            self.size += len(pieces[-1])
            hold(len(pieces[-1]))
            if not message.get("more_body") and self.size <= most:
                return b"".join(pieces)
        raise HttpError(413, "input", f"The request is larger than {most >> 20} MB (gateway.max_body).")

    async def _more(self) -> Scope:
        try:
            async with asyncio.timeout(_UPLOAD_PAUSE):
                return await self._receive()
        except TimeoutError:
            raise HttpError(408, "input", f"The request's body stopped coming for {_UPLOAD_PAUSE} s.") from None

    async def start(self, status: int, kind: bytes, headers: Headers) -> None:
        self.started = True
        await self.send(
            {"type": "http.response.start", "status": status, "headers": [(b"content-type", kind), *headers]}
        )

    async def respond(self, body: bytes, kind: bytes, headers: Headers = (), status: int = 200) -> None:
        await self.start(status, kind, [(b"content-length", b"%d" % len(body)), *headers])
        await self.send({"type": "http.response.body", "body": body})

    async def json(self, value: object, headers: Headers = (), status: int = 200) -> None:
        await self.respond(dumps(value), b"application/json", headers, status)

    async def attend(self, work: Coroutine[Any, Any, Any]) -> Any:
        """The result of `work`. If the caller leaves first, the work is cancelled and `Left` is raised."""
        task = self._task = asyncio.current_task()
        watcher = asyncio.create_task(self._watch())
        try:
            return await work
        except asyncio.CancelledError:
            if self._left and task and not task.uncancel():
                raise Left from None
            raise
        finally:
            self._task = None
            watcher.cancel()

    async def _watch(self) -> None:
        await self._receive()  # Once the body has been read, only the end of the connection can come.
        self.abandon()

    def abandon(self) -> None:
        """Cancel the work that is being attended."""
        if self._task and not self._left:
            self._left = True
            self._task.cancel()

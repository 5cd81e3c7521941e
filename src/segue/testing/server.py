"""The HTTP server behind the scripted model. It listens on loopback, and streams in the Chat Completions format."""

import asyncio
import os
import socket
from collections.abc import Callable
from http import HTTPStatus

from aiohttp import web

from segue.core import tokens
from segue.core.inputs import to_messages
from segue.core.json import Json, dumps
from segue.testing.steps import Call, Fault, ReceivedRequest, Say

_HTTP_ERRORS = {
    "auth": (HTTPStatus.UNAUTHORIZED, "The key is wrong"),
    "quota": (HTTPStatus.PAYMENT_REQUIRED, "There is no credit"),
    "rate_limit": (HTTPStatus.TOO_MANY_REQUESTS, "Too many requests"),
    "server": (HTTPStatus.INTERNAL_SERVER_ERROR, "The server failed"),
    "overflow": (HTTPStatus.BAD_REQUEST, "The prompt is too long"),
    "bad_request": (HTTPStatus.BAD_REQUEST, "The request is wrong"),
}
"""The status and the message for each kind of fault that is an HTTP error."""

_MAX_REQUEST_BYTES = 1 << 30
_SHUTDOWN_SECONDS = 0.1
_CHARACTERS_PER_CHUNK = 8
_CALL_ID_BYTES = 6


class ScriptedServer:
    """Answers each chat request with what `choose_answer` returns for it."""

    def __init__(self, choose_answer: Callable[[ReceivedRequest], Say | Fault]) -> None:
        self._choose_answer = choose_answer

    async def start(self) -> str:
        """Start listening on a free port, and return the server's URL."""
        app = web.Application(client_max_size=_MAX_REQUEST_BYTES)
        app.router.add_post("/chat/completions", self._handle_request)
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=_SHUTDOWN_SECONDS
        )
        await self._runner.setup()
        listener = socket.create_server(("127.0.0.1", 0))
        await web.SockSite(self._runner, listener).start()
        host, port = listener.getsockname()
        return f"http://{host}:{port}"

    async def stop(self) -> None:
        """Stop listening, and cancel the requests that are still open."""
        await self._runner.cleanup()

    async def _handle_request(self, request: web.Request) -> web.StreamResponse:
        body = await request.json()
        tool_names = [tool["function"]["name"] for tool in body.get("tools", ())]
        received = ReceivedRequest(body["model"], to_messages(body["messages"]), tool_names)
        answer = self._choose_answer(received)
        if isinstance(answer, Fault):
            return await _send_fault(request, answer)
        await asyncio.sleep(answer.delay)
        return await _send_stream(request, _make_reply_chunks(answer, received))


async def _send_fault(request: web.Request, fault: Fault) -> web.StreamResponse:
    """Answer with an HTTP error, or with a stream that never gets its last chunk."""
    if fault.kind in _HTTP_ERRORS:
        status, message = _HTTP_ERRORS[fault.kind]
        headers = {"retry-after": f"{fault.retry_after:f}"}
        return web.json_response({"error": {"message": message}}, status=status, headers=headers)
    response = await _send_stream(request, _make_text_chunks(fault.text))
    if fault.kind == "stall":
        await asyncio.Event().wait()  # This is cancelled when the client closes the connection.
    return response


async def _send_stream(request: web.Request, chunks: list[Json]) -> web.StreamResponse:
    """Send chunks as server-sent events, and leave the response open."""
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    for chunk in chunks:
        await response.write(b"data: %s\n\n" % dumps(chunk))
    return response


def _make_reply_chunks(answer: Say, received: ReceivedRequest) -> list[Json]:
    """Make the chunks of a complete reply: its reasoning, text and tool calls, and then its estimated usage."""
    usage = {
        "prompt_tokens": sum(tokens.estimate_message(message) for message in received.messages),
        "completion_tokens": tokens.estimate_text(answer.text) + 1,
    }
    return [
        _make_chunk({"reasoning_content": answer.reasoning}),
        *_make_text_chunks(answer.text),
        _make_chunk({"tool_calls": [_encode_call(call) for call in answer.calls]}),
        {"choices": [{"finish_reason": "stop"}], "usage": usage},
    ]


def _make_text_chunks(text: str) -> list[Json]:
    starts = range(0, len(text), _CHARACTERS_PER_CHUNK)
    return [_make_chunk({"content": text[start : start + _CHARACTERS_PER_CHUNK]}) for start in starts]


def _make_chunk(delta: Json) -> Json:
    return {"choices": [{"delta": delta}]}


def _encode_call(call: Call) -> Json:
    call_id = f"call_{os.urandom(_CALL_ID_BYTES).hex()}"
    return {"id": call_id, "function": {"name": call.name, "arguments": call.arguments}}

"""The floor for gateways: uvicorn, aiohttp and msgspec by hand.

It reads a request, sets its model, and passes the reply on as it comes.
"""

import functools
import os
from typing import Any

import aiohttp
import msgspec

from benchmarks.workloads import API_KEY, MODEL

# Once a block this large was freed, glibc no longer maps fresh pages for each large body. Segue does the same.
bytes(2 << 20)


async def app(scope: Any, receive: Any, send: Any) -> None:
    """Serve one request, as an ASGI application."""
    request = msgspec.json.decode(await _read_body(receive))
    request["model"] = MODEL
    async with _get_session().post("/chat/completions", data=msgspec.json.encode(request)) as response:
        if request.get("stream"):
            await send({"type": "http.response.start", "status": response.status, "headers": []})
            async for chunk in response.content.iter_any():
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body", "body": b""})
        else:
            body = await response.read()
            headers = [(b"content-length", b"%d" % len(body))]
            await send({"type": "http.response.start", "status": response.status, "headers": headers})
            await send({"type": "http.response.body", "body": body})


async def _read_body(receive: Any) -> bytes:
    messages = [await receive()]
    while messages[-1].get("more_body"):
        messages.append(await receive())
    return b"".join([message["body"] for message in messages])


@functools.cache
def _get_session() -> aiohttp.ClientSession:
    headers = {"authorization": f"Bearer {API_KEY}", "content-type": "application/json"}
    return aiohttp.ClientSession(os.environ["UPSTREAM"], headers=headers, connector=aiohttp.TCPConnector(limit=0))

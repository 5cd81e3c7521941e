"""uvicorn, aiohttp and msgspec by hand: it reads a request, sets its model, and passes the reply on as it comes."""

import functools
import os
from typing import Any

import aiohttp
import msgspec

from benchmarks.workload import KEY, MODEL

bytes(2 << 20)  # As in Segue: it spares each large body a mapping of fresh pages.


@functools.cache
def _session() -> aiohttp.ClientSession:
    headers = {"authorization": f"Bearer {KEY}", "content-type": "application/json"}
    return aiohttp.ClientSession(os.environ["UPSTREAM"], headers=headers, connector=aiohttp.TCPConnector(limit=0))


async def app(scope: Any, receive: Any, send: Any) -> None:
    pieces = [await receive()]
    while pieces[-1].get("more_body"):
        pieces.append(await receive())
    body = msgspec.json.decode(b"".join([piece["body"] for piece in pieces])) | {"model": MODEL}
    async with _session().post("/chat/completions", data=msgspec.json.encode(body)) as response:
        data = b"" if body.get("stream") else await response.read()
        headers = [(b"content-length", b"%d" % len(data))] if data else []
        await send({"type": "http.response.start", "status": response.status, "headers": headers})
        if not data:
            async for chunk in response.content.iter_any():
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await send({"type": "http.response.body", "body": data})

"""aiohttp and msgspec by hand, with no translation, routing or error handling."""

import asyncio
import functools
import threading

import aiohttp
import msgspec

from benchmarks.contenders import Call, SyncCall
from benchmarks.workload import KEY, MODEL, SMALL, history, tools


class _Content(msgspec.Struct):
    content: str = ""


class _Choice(msgspec.Struct):
    message: _Content | None = None
    delta: _Content | None = None


class _Body(msgspec.Struct):
    choices: list[_Choice]


bytes(2 << 20)  # As in Segue: it spares each read a mapping of fresh pages.
_decode = msgspec.json.Decoder(_Body).decode


def _caller(url: str, **body: object) -> Call:
    headers = {"authorization": f"Bearer {KEY}", "content-type": "application/json"}
    session = functools.cache(lambda: aiohttp.ClientSession(url, headers=headers))  # It needs a running loop.

    async def call() -> str:
        data = msgspec.json.encode({"model": MODEL, **body})
        async with session().post("/chat/completions", data=data) as response:
            if "stream" not in body:
                message = _decode(await response.read()).choices[0].message
                return message.content if message else ""
            pieces, rest = [], b""
            async for data in response.content.iter_any():
                *events, rest = (rest + data).split(b"\n\n")
                for event in events:
                    if event != b"data: [DONE]":
                        pieces += [choice.delta.content for choice in _decode(event[6:]).choices if choice.delta]
            return "".join(pieces)

    return call


def small(url: str) -> Call:
    return _caller(url, messages=SMALL)


def small_sync(url: str) -> SyncCall:
    loop, call = asyncio.new_event_loop(), small(url)
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return lambda: asyncio.run_coroutine_threadsafe(call(), loop).result()  # type: ignore[arg-type]


def long(url: str) -> Call:
    return _caller(url, messages=history(), tools=tools())


def stream(url: str) -> Call:
    return _caller(url, messages=SMALL, stream=True)

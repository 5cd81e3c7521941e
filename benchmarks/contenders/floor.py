"""The floor: aiohttp and msgspec by hand, with no translation, routing or error handling."""

import asyncio
import functools
import threading
from collections.abc import Callable, Coroutine
from typing import Any

import aiohttp
import msgspec

from benchmarks.contenders import AsyncCall, HistoryCall, SyncCall
from benchmarks.workloads import API_KEY, MODEL, SMALL_MESSAGES, Json


class _Content(msgspec.Struct):
    content: str = ""


class _Choice(msgspec.Struct):
    message: _Content | None = None
    delta: _Content | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]


# Once a block this large was freed, glibc no longer maps fresh pages for each read. Segue does the same.
bytes(2 << 20)

_decode_completion = msgspec.json.Decoder(_Completion).decode


class _Client:
    """The least that a client of Chat Completions must do."""

    def __init__(self, url: str) -> None:
        self._url = url

    @functools.cached_property
    def _session(self) -> aiohttp.ClientSession:
        """The session. It is made on first use, because it needs a running loop."""
        headers = {"authorization": f"Bearer {API_KEY}", "content-type": "application/json"}
        return aiohttp.ClientSession(self._url, headers=headers)

    async def complete(self, **fields: object) -> str:
        body = msgspec.json.encode({"model": MODEL, **fields})
        async with self._session.post("/chat/completions", data=body) as response:
            message = _decode_completion(await response.read()).choices[0].message
        return message.content if message else ""

    async def stream(self, **fields: object) -> str:
        body = msgspec.json.encode({"model": MODEL, "stream": True, **fields})
        texts = []
        unfinished_event = b""
        async with self._session.post("/chat/completions", data=body) as response:
            async for data in response.content.iter_any():
                *events, unfinished_event = (unfinished_event + data).split(b"\n\n")
                for event in events:
                    if event != b"data: [DONE]":
                        choices = _decode_completion(event.removeprefix(b"data: ")).choices
                        texts += [choice.delta.content for choice in choices if choice.delta]
        return "".join(texts)


def make_async_call(url: str) -> Callable[[], Coroutine[Any, Any, str]]:
    return functools.partial(_Client(url).complete, messages=SMALL_MESSAGES)


def make_sync_call(url: str) -> SyncCall:
    """Make a call that runs on a loop in another thread, as Segue's sync calls do."""
    call = make_async_call(url)
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return lambda: asyncio.run_coroutine_threadsafe(call(), loop).result()


def make_stream_call(url: str) -> AsyncCall:
    return functools.partial(_Client(url).stream, messages=SMALL_MESSAGES)


def make_history_call(url: str, tools: list[Json]) -> HistoryCall:
    client = _Client(url)
    return HistoryCall(lambda messages: client.complete(messages=messages, tools=tools))

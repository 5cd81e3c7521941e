"""LiteLLM's plain functions, which keep their own clients."""

import functools
from typing import Any

import litellm

from benchmarks.contenders import AsyncCall, HistoryCall, SyncCall
from benchmarks.workloads import API_KEY, MODEL, SMALL_MESSAGES, Json

_MODEL = f"openai/{MODEL}"


async def _complete(url: str, messages: list[Json], **fields: Any) -> str:
    reply = await litellm.acompletion(_MODEL, messages, api_base=url, api_key=API_KEY, **fields)
    return str(reply.choices[0].message.content)


def make_async_call(url: str) -> AsyncCall:
    return functools.partial(_complete, url, SMALL_MESSAGES)


def make_sync_call(url: str) -> SyncCall:
    def call() -> str:
        reply = litellm.completion(_MODEL, SMALL_MESSAGES, api_base=url, api_key=API_KEY)
        return str(reply.choices[0].message.content)

    return call


def make_stream_call(url: str) -> AsyncCall:
    async def call() -> str:
        stream = await litellm.acompletion(_MODEL, SMALL_MESSAGES, api_base=url, api_key=API_KEY, stream=True)
        return "".join([chunk.choices[0].delta.content or "" async for chunk in stream if chunk.choices])

    return call


def make_history_call(url: str, tools: list[Json]) -> HistoryCall:
    return HistoryCall(functools.partial(_complete, url, tools=tools))

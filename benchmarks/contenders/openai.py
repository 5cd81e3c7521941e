"""OpenAI's SDK with its default settings. `http_client` is for the variant that runs on aiohttp."""

import functools
from typing import Any

import openai

from benchmarks.contenders import AsyncCall, HistoryCall, SyncCall
from benchmarks.workloads import API_KEY, MODEL, SMALL_MESSAGES, Json


def _open_completions(url: str, http_client: Any) -> Any:
    return openai.AsyncOpenAI(base_url=url, api_key=API_KEY, http_client=http_client).chat.completions


async def _complete(completions: Any, messages: list[Json], **fields: Any) -> str:
    reply = await completions.create(model=MODEL, messages=messages, **fields)
    return str(reply.choices[0].message.content)


def make_async_call(url: str, http_client: Any = None) -> AsyncCall:
    return functools.partial(_complete, _open_completions(url, http_client), SMALL_MESSAGES)


def make_sync_call(url: str) -> SyncCall:
    completions = openai.OpenAI(base_url=url, api_key=API_KEY).chat.completions

    def call() -> str:
        reply = completions.create(model=MODEL, messages=SMALL_MESSAGES)
        return str(reply.choices[0].message.content)

    return call


def make_stream_call(url: str, http_client: Any = None) -> AsyncCall:
    completions = _open_completions(url, http_client)

    async def call() -> str:
        stream = await completions.create(model=MODEL, messages=SMALL_MESSAGES, stream=True)
        return "".join([chunk.choices[0].delta.content or "" async for chunk in stream if chunk.choices])

    return call


def make_history_call(url: str, tools: list[Json], http_client: Any = None) -> HistoryCall:
    return HistoryCall(functools.partial(_complete, _open_completions(url, http_client), tools=tools))

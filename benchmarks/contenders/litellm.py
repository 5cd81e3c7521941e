"""LiteLLM's plain functions, which keep their own clients."""

from typing import Any

import litellm

from benchmarks.contenders import Call, SyncCall
from benchmarks.workload import KEY, MODEL, SMALL, history, tools


def _caller(url: str, **body: Any) -> Call:
    async def call() -> str:
        reply = await litellm.acompletion(f"openai/{MODEL}", api_base=url, api_key=KEY, **body)
        if "stream" in body:
            return "".join([chunk.choices[0].delta.content or "" async for chunk in reply if chunk.choices])
        return str(reply.choices[0].message.content)

    return call


def small(url: str) -> Call:
    return _caller(url, messages=SMALL)


def small_sync(url: str) -> SyncCall:
    return lambda: litellm.completion(f"openai/{MODEL}", SMALL, api_base=url, api_key=KEY).choices[0].message.content


def long(url: str) -> Call:
    return _caller(url, messages=history(), tools=tools())


def stream(url: str) -> Call:
    return _caller(url, messages=SMALL, stream=True)

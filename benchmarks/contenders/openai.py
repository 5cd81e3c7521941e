"""OpenAI's SDK as it comes."""

from typing import Any

import openai

from benchmarks.contenders import Call, SyncCall
from benchmarks.workload import KEY, MODEL, SMALL, history, tools


def _caller(url: str, http: Any, **body: Any) -> Call:
    create = openai.AsyncOpenAI(base_url=url, api_key=KEY, http_client=http).chat.completions.create

    async def call() -> str:
        reply = await create(model=MODEL, **body)
        if "stream" in body:
            return "".join([chunk.choices[0].delta.content or "" async for chunk in reply if chunk.choices])
        return str(reply.choices[0].message.content)

    return call


def small(url: str, http: Any = None) -> Call:
    return _caller(url, http, messages=SMALL)


def small_sync(url: str) -> SyncCall:
    create = openai.OpenAI(base_url=url, api_key=KEY).chat.completions.create
    return lambda: str(create(model=MODEL, messages=SMALL).choices[0].message.content)


def long(url: str, http: Any = None) -> Call:
    return _caller(url, http, messages=history(), tools=tools())


def stream(url: str, http: Any = None) -> Call:
    return _caller(url, http, messages=SMALL, stream=True)

"""OpenAI's SDK on its optional aiohttp transport, which only async calls can use."""

from openai import DefaultAioHttpClient

from benchmarks.contenders import AsyncCall, HistoryCall, openai
from benchmarks.workloads import Json

make_sync_call = openai.make_sync_call


def make_async_call(url: str) -> AsyncCall:
    return openai.make_async_call(url, DefaultAioHttpClient())


def make_stream_call(url: str) -> AsyncCall:
    return openai.make_stream_call(url, DefaultAioHttpClient())


def make_history_call(url: str, tools: list[Json]) -> HistoryCall:
    return openai.make_history_call(url, tools, DefaultAioHttpClient())

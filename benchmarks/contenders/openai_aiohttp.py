"""OpenAI's SDK on its optional aiohttp transport, which only async calls can use."""

from openai import DefaultAioHttpClient

from benchmarks.contenders import Call, openai

small_sync = openai.small_sync


def small(url: str) -> Call:
    return openai.small(url, DefaultAioHttpClient())


def long(url: str) -> Call:
    return openai.long(url, DefaultAioHttpClient())


def stream(url: str) -> Call:
    return openai.stream(url, DefaultAioHttpClient())

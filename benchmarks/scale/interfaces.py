"""A small call through each of the client's interfaces, as a multiple of the floor's async call."""

import asyncio
import functools
from collections.abc import Awaitable, Callable

import segue
from benchmarks.contenders import floor
from benchmarks.contenders.segue import MODELS, open_client
from benchmarks.harness.tables import print_table
from benchmarks.harness.timing import Measurement, make_timer, measure_in_turns

_CALLS_PER_ROUND = 300
_PROMPT = "Hi"


def compare_interfaces(url: str, rounds: int) -> None:
    """Print the cost of each interface in each format."""
    with open_client(url) as client, asyncio.Runner() as runner:
        runner.get_loop().set_exception_handler(lambda *_: None)  # The floor never closes its session.
        timers = {("floor", ""): _time_async_calls(runner, floor.make_async_call(url))}
        for api, model in MODELS.items():
            for interface, timer in _make_timers(client, model, runner).items():
                timers[interface, api] = timer
        costs = measure_in_turns(timers, rounds)

    rows = []
    for interface in ("achat", "astream", "chat", "stream", "batch"):
        multiples = [costs[interface, api] / costs["floor", ""] for api in MODELS]
        rows.append([f"`{interface}`", *multiples])
    print_table(["A small call, times the async floor", *MODELS], rows)


def _make_timers(client: segue.Client, model: str, runner: asyncio.Runner) -> dict[str, Measurement]:
    """Make a timer for each interface. Each of them times one round of calls."""

    async def read_async_stream() -> list[str]:
        async with client.astream(_PROMPT, model=model) as stream:
            return [text async for text in stream.text_stream]

    def read_stream() -> list[str]:
        with client.stream(_PROMPT, model=model) as stream:
            return list(stream.text_stream)

    return {
        "achat": _time_async_calls(runner, functools.partial(client.achat, _PROMPT, model=model)),
        "astream": _time_async_calls(runner, read_async_stream),
        "chat": _time_sync_calls(functools.partial(client.chat, _PROMPT, model=model)),
        "stream": _time_sync_calls(read_stream),
        "batch": make_timer(lambda: list(client.batch([_PROMPT] * _CALLS_PER_ROUND, model=model))),
    }


def _time_sync_calls(call: Callable[[], object]) -> Measurement:
    def make_calls() -> None:
        for _ in range(_CALLS_PER_ROUND):
            call()

    return make_timer(make_calls)


def _time_async_calls(runner: asyncio.Runner, call: Callable[[], Awaitable[object]]) -> Measurement:
    async def make_calls() -> None:
        for _ in range(_CALLS_PER_ROUND):
            await call()

    return make_timer(lambda: runner.run(make_calls()))

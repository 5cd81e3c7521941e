"""Each kind of input, in each format, at two sizes. Ten times the input may cost 13 times the time and the memory."""

import asyncio
import functools
import gc
import random
import tracemalloc
from collections.abc import Callable
from typing import Any, NamedTuple

import segue
from benchmarks import conversations
from benchmarks.contenders.segue import CHAT_MODEL, MODELS, build_config
from benchmarks.harness.probes import MEGABYTE
from benchmarks.harness.tables import format_verdict, print_table
from benchmarks.harness.timing import make_timer, measure_in_turns, run_calls
from benchmarks.upstream.on_request import CHUNK, TOOL_RESULT, Kind, write_prompt
from benchmarks.workloads import plain

_SIZE_FACTOR = 10
_MAX_GROWTH = 13
"""Ten, times the 1.3 by which runs differ."""
_FULL_ROUNDS = 3
_QUICK_DIVISOR = 10
_TOKENS_PER_TURN = 65
"""The mean size of a question and its answer in `conversations.chat`."""
_MILLION = 10**6

Work = Callable[[], object]


class Case(NamedTuple):
    """A kind of input, and the larger of its two sizes."""

    title: str
    make_work: Callable[[segue.Client, str, int], Work]
    """Takes a client, a model and a size. It builds the input, and returns the function that sends it."""
    size: int
    tool_mode: str = "native"


def write(text: str) -> str:
    """Write a text."""
    return TOOL_RESULT


def _make_history_work(client: segue.Client, model: str, tokens: int, **options: Any) -> Work:
    history = _build_history(tokens)
    return lambda: client.chat(history, model=model, **options)


@functools.cache
def _build_history(tokens: int) -> list[dict[str, str]]:
    messages = conversations.chat(3, tokens // _TOKENS_PER_TURN).messages
    history = [{"role": message.role, "content": message.text} for message in messages]
    return [*history, {"role": "user", "content": conversations.QUESTION}]


def _make_tools_work(client: segue.Client, model: str, count: int) -> Work:
    function = plain.build_tools()[0]["function"]
    functions = [function | {"name": f"tool_{number}"} for number in range(count)]
    return lambda: client.chat("Hi", model=model, tools=[segue.Tool(**fields) for fields in functions])


def _make_image_work(client: segue.Client, model: str, size: int) -> Work:
    data = random.Random(0).randbytes(size)
    return lambda: client.chat(["What is this?", segue.Image(data, "image/png")], model=model)


def _make_stream_work(kind: Kind, client: segue.Client, model: str, size: int) -> Work:
    prompt = write_prompt(kind, size // len(CHUNK))

    def read_stream() -> None:
        with client.stream(prompt, model=model, tools=[write]) as stream:
            reply = stream.reply
        if kind == "text":
            received = reply.text
        elif kind == "reasoning":
            received = reply.reasoning
        else:
            received = reply.tool_calls[0].arguments["text"]
        assert len(received) == size

    return read_stream


def _make_tool_loop_work(client: segue.Client, model: str, steps: int) -> Work:
    def run_loop() -> None:
        session = client.session(model=model, tools=[write], max_steps=steps + 1)
        with session.stream(write_prompt("loop", steps)) as stream:
            assert len(stream.reply.attempts) == steps + 1
        session.delete()

    return run_loop


def _make_concurrent_work(client: segue.Client, model: str, count: int) -> Work:
    return lambda: asyncio.run(run_calls(lambda _: client.achat("Hi", model=model), count, concurrency=count))


CASES = [
    Case("A history of 1,000,000 tokens, as dicts", _make_history_work, _MILLION),
    Case("That history, fitted to 8,000 with recall", functools.partial(_make_history_work, fit_tokens=8000), _MILLION),
    Case("500 tools", _make_tools_work, 500),
    Case("A 20 MB image", _make_image_work, 20 * MEGABYTE),
    Case("1 MB of text in 20-byte chunks", functools.partial(_make_stream_work, "text"), _MILLION),
    Case("1 MB of reasoning in 20-byte chunks", functools.partial(_make_stream_work, "reasoning"), _MILLION),
    Case("A 5 MB tool argument in 20-byte chunks", functools.partial(_make_stream_work, "call"), 5 * _MILLION),
    Case("That argument, emulated", functools.partial(_make_stream_work, "emulated"), 5 * _MILLION, "emulated"),
    Case("A tool loop of 200 steps", _make_tool_loop_work, 200),
    Case("1,000 calls at once", _make_concurrent_work, 1000),
]


def measure_growth(url: str, only: str, quick: bool) -> None:
    """Print a row for each case whose title contains `only`."""
    cases = [case for case in CASES if only in case.title.lower()]
    notes = []
    if quick:
        cases = [case._replace(size=case.size // _QUICK_DIVISOR) for case in cases]
        notes.append("This quick run used a tenth of each size.")
    rows = [_measure_case(url, case, rounds=1 if quick else _FULL_ROUNDS) for case in cases]
    target = f"Time (worst format) and memory over a tenth of the input, at most {_MAX_GROWTH}"
    print_table(["CPU ms", *MODELS, "Peak MB", target], rows, *notes)


def _measure_case(url: str, case: Case, rounds: int) -> list[object]:
    config = build_config(url)
    for provider in config["providers"].values():
        provider["defaults"] = {"tools": case.tool_mode}
    models = list(MODELS.values())
    large = case.size
    small = case.size // _SIZE_FACTOR

    with segue.Client(config) as client:
        works = {(model, size): case.make_work(client, model, size) for model in models for size in (small, large)}
        costs = measure_in_turns({key: make_timer(work) for key, work in works.items()}, rounds)
        small_peak = _measure_peak_mb(works[CHAT_MODEL, small])
        large_peak = _measure_peak_mb(works[CHAT_MODEL, large])

    time_growth = max(costs[model, large] / costs[model, small] for model in models)
    memory_growth = large_peak / small_peak
    verdict = format_verdict(max(time_growth, memory_growth) <= _MAX_GROWTH)
    large_costs = [costs[model, large] for model in models]
    return [case.title, *large_costs, large_peak, f"{time_growth:.1f} and {memory_growth:.1f}: {verdict}"]


def _measure_peak_mb(work: Work) -> float:
    """Return the most memory that `work` has allocated at one time."""
    gc.collect()
    tracemalloc.start()
    work()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes / MEGABYTE

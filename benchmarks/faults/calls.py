"""Makes the calls and sorts their outcomes. This module runs inside a client's `Worker`."""

import asyncio
import functools
import logging
import random
import time
from collections import Counter
from typing import NamedTuple

from benchmarks.faults import list_answer_chunks
from benchmarks.faults.clients import LiteLLMClient, PoolClient, SegueClient
from benchmarks.harness.probes import count_network_sockets
from benchmarks.harness.timing import run_calls, summarise_latency

_CONCURRENCY = 50
_SETTLE_SECONDS = 0.5
"""The time that a client gets to clean up, before what it has left is counted."""


class Result(NamedTuple):
    """How a client's calls went."""

    right: int
    cut_short: int
    doubled: int
    errors: dict[str, int]
    """How many calls raised each kind of error."""
    tasks_left: int
    p50_ms: float
    p99_ms: float
    seconds: float
    cpu_seconds: float


class _OpenClient(NamedTuple):
    client: PoolClient
    sockets_before: int


_open_clients: list[_OpenClient] = []
"""The client stays open after its calls, so that the parent can first ask the upstream what is still open."""


async def make_calls(contender: str, urls: list[str], calls: int, seed: int) -> Result:
    """Make the calls, of which every second one is streamed."""
    random.seed(seed)
    logging.disable(logging.CRITICAL)
    sockets_before = count_network_sockets()
    client: PoolClient = SegueClient(urls) if contender == "segue" else LiteLLMClient(urls)
    _open_clients.append(_OpenClient(client, sockets_before))

    start = time.monotonic()
    cpu_start = time.process_time()
    results = await run_calls(functools.partial(_make_call, client), calls, _CONCURRENCY)
    seconds = time.monotonic() - start
    cpu_seconds = time.process_time() - cpu_start
    await asyncio.sleep(_SETTLE_SECONDS)

    outcomes = Counter(outcome for outcome, _ in results)
    latency = summarise_latency(duration for _, duration in results)
    return Result(
        right=outcomes.pop("right", 0),
        cut_short=outcomes.pop("cut short", 0),
        doubled=outcomes.pop("doubled", 0),
        errors=outcomes,
        tasks_left=len(asyncio.all_tasks() - {asyncio.current_task()}),
        p50_ms=latency.p50_ms,
        p99_ms=latency.p99_ms,
        seconds=seconds,
        cpu_seconds=cpu_seconds,
    )


async def close_and_count_sockets() -> int:
    """Close the client of `make_calls`, and count the sockets that outlive it."""
    client, sockets_before = _open_clients.pop()
    await client.close()
    await asyncio.sleep(_SETTLE_SECONDS)
    return count_network_sockets() - sockets_before


async def _make_call(client: PoolClient, call_number: int) -> str:
    """Make one call, and name its outcome."""
    is_streamed = call_number % 2 == 1
    ask = client.ask_streamed if is_streamed else client.ask
    try:
        text = await ask(f"Call {call_number}")
    except Exception as error:
        mode = "streamed" if is_streamed else "whole"
        return f"{type(error).__name__} ({mode})"
    expected = "".join(list_answer_chunks(call_number))
    if text == expected:
        return "right"
    return "cut short" if expected.startswith(text) else "doubled"
